"""Find the shortcuts in a data set, and show what an encoder tells images apart by.

Before a run, it says which cheap statistics of the input survive the augmentations. Given a
checkpoint, it also examines the encoder. It writes report.html and summary.json.
"""

import argparse
import shutil
import sys
import textwrap
from itertools import takewhile
from pathlib import Path

from fcl_ext.commands._settings import SETTINGS, add_places, add_settings, given_settings
from fcl_ext.commands._terminal import say
from fcl_ext.training.config import PRESETS

# The data's and the views' settings come first. --validation only chooses what is scored.
_DATA = takewhile(lambda name: name != "method", SETTINGS)
_SETTINGS = [*(name for name in _DATA if name != "validation"), "seed"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", nargs="?", type=Path, help="a run's folder, or its checkpoint.pt")
    add("--out", type=Path, default=Path("diagnosis"), metavar="DIR", help="default: ./diagnosis")
    add(
        "--sample",
        type=int,
        metavar="N",
        help="images to examine (default: 2048; 512 above 64 pixels or with a ResNet)",
    )
    group = parser.add_argument_group(
        "data", "As in fcl train. With a checkpoint, what is not given is as it was in the run."
    )
    group.add_argument("--preset", choices=PRESETS, help="the paper's settings")
    add_settings(group, _SETTINGS, show_defaults=False)
    add_places(group, "~/.cache/fcl-ext, or the run's")


def run(args: argparse.Namespace) -> None:
    given = given_settings(args)
    if args.sample is not None and not 64 <= args.sample <= 20_000:
        raise ValueError(f"--sample must be from 64 to 20,000, but got {args.sample}")
    if args.checkpoint and args.preset:
        raise ValueError("--preset does not apply with a checkpoint, which has its own settings")
    needs_root = args.checkpoint or args.preset or {"dataset", "digit_channel"} & given.keys()
    if args.data and not needs_root:
        raise ValueError(
            f"--data needs --dataset to say what is in {args.data}. For your own images, give "
            "the folder's path as --dataset."
        )

    from fcl_ext.report.diagnose import job

    summary = job.run(args, given, _SETTINGS)
    for note in summary["notes"]:
        say(f"note: {note}", sys.stderr)
    lines = [summary["verdict"]]
    for finding in summary["findings"]:
        lines.append(_wrapped("! " if finding["alarm"] else "- ", finding["text"]))
        if finding["advice"]:
            lines.append(_wrapped("  ", finding["advice"]))
    say("\n".join([*lines, f"Wrote {args.out / 'report.html'}"]), sys.stdout)


def _wrapped(mark: str, text: str) -> str:
    """In a log or a pipe, a sentence stays on one line, where a search finds it."""
    if not sys.stdout.isatty():
        return mark + text
    width = min(shutil.get_terminal_size().columns, 100)
    return textwrap.fill(
        text, width, initial_indent=mark, subsequent_indent="  ", break_on_hyphens=False
    )
