"""Carries out `fcl diagnose`: takes the sample, examines it and writes the report."""

from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from fcl_ext.diagnosis import sample
from fcl_ext.diagnosis.examination import examine
from fcl_ext.diagnosis.inputs import SHORTCUT_MATCH_RATE
from fcl_ext.diagnosis.parts import name_channels
from fcl_ext.report.diagnose import plots
from fcl_ext.report.diagnose.pictures import Pictures
from fcl_ext.report.diagnose.summary import summarise
from fcl_ext.report.output import check_folder, json_text, write_files
from fcl_ext.report.page import render
from fcl_ext.training.world import choose_device


def run(args: Namespace, given: dict[str, Any], settings: Iterable[str]) -> dict[str, Any]:
    """Returns the summary, which records the named ``settings``."""
    check_folder(args.out)
    device = choose_device(args.device)
    if args.checkpoint:
        taken = sample.of_run(args.checkpoint, given, args.data, args.sample)
    else:
        taken = sample.of_data(args.preset, given, args.data, args.sample)
    found = examine(taken, device)
    summary = summarise(found, settings)
    page = render(
        "diagnose.html",
        title=f"Diagnosis of {summary['source']}",
        summary=summary,
        found=found,
        match_limit=SHORTCUT_MATCH_RATE,
        unmoved_channels=name_channels(found.unmoved.channels, found.parts),
        plots=plots,
        pictures=Pictures(found),
    )
    write_files(args.out, {"summary.json": json_text(summary), "report.html": page})
    return summary
