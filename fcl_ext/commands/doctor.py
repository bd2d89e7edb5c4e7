"""Check and time the operators on this machine.

It says which back end serves which sizes, compares every operator with float64 on the CPU, and
times the loss against plain PyTorch. It fails if any result disagrees.
"""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from fcl_ext._common.json import json_text
from fcl_ext._common.output import Output
from fcl_ext.commands._settings import add_device
from fcl_ext.commands._terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument("--json", type=Path, metavar="PATH", help="also write every figure there")


def run(args: argparse.Namespace) -> None:
    from fcl_ext._common.devices import choose_device
    from fcl_ext.doctor import agreement, machine, speed, text
    from fcl_ext.ops import backend

    device = choose_device(args.device)
    output = args.json and Output(args.json.parent, "doctor", [args.json.name], flag="--json")

    facts, backends = machine.describe(device), backend.describe(device)
    _show(text.machine(facts, backends))
    checks = agreement.check_all(device)
    _show(text.checks(checks))
    failures = sum(check.problem is not None for check in checks)
    timings = []
    if not failures:
        _show(text.timing_header())
        for timing in speed.time_all(device):
            _show(text.timing(timing))
            timings.append(asdict(timing))

    if output:
        report = {
            "format_version": 1,
            "agrees": not failures,
            "machine": facts,
            "backends": backends,
            "checks": [asdict(check) for check in checks],
            "timings": timings,
        }
        output.write({args.json.name: json_text(report)})
    if failures:
        raise ValueError(f"{failures} of {len(checks)} checks failed, so nothing was timed")


def _show(lines: Iterable[str]) -> None:
    # At once, so that a run which hangs or crashes still tells on what machine.
    say("\n".join(lines), sys.stdout)
    sys.stdout.flush()
