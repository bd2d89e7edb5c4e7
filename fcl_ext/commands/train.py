"""Pretrain an encoder without labels, and score its features.

With no other flag than --out it trains on scikit-learn's digits and needs no network. Data sets
and presets change some defaults; DIR/metrics.json records every setting that was used.
"""

import argparse
import sys
from pathlib import Path

from fcl_ext.commands._settings import SETTINGS, add_places, add_settings, given_settings
from fcl_ext.training.config import PRESETS

_GROUPS = {"dataset": "data", "method": "method", "epochs": "optimisation", "probe": "scoring"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the run's folder")
    existing = parser.add_mutually_exclusive_group().add_argument
    existing("--resume", action="store_true", help="go on with the run in DIR, if there is one")
    existing("--overwrite", action="store_true", help="replace the run in DIR")
    add("--preset", choices=PRESETS, help="the paper's settings; flags win over them")
    add_places(parser, "~/.cache/fcl-ext")
    add("--no-check", action="store_true", help="skip the check for shortcuts, and so its remedy")
    add("--tensorboard", action="store_true", help="log to DIR/tensorboard")
    add("--compile", action="store_true", help="train through torch.compile")
    add(
        "--checkpoint-seconds",
        type=float,
        default=60,
        metavar="X",
        help="time between checkpoints (default: 60)",
    )
    for name in SETTINGS:
        if name in _GROUPS:
            group = parser.add_argument_group(_GROUPS[name])
        add_settings(group, [name])


def run(args: argparse.Namespace) -> None:
    given = given_settings(args)
    if not args.checkpoint_seconds >= 0:
        raise ValueError(
            f"--checkpoint-seconds must be at least 0, but got {args.checkpoint_seconds}"
        )
    resumes = args.resume and (args.out / "checkpoint.pt").exists()
    if args.data and not (args.preset or resumes or {"dataset", "digit_channel"} & given.keys()):
        raise ValueError(
            f"--data needs --dataset to say what is in {args.data}. For your own images, give "
            "the folder's path as --dataset."
        )

    from fcl_ext.commands._check import say_check, say_start
    from fcl_ext.commands._scores import summary
    from fcl_ext.training.run import METRICS, train

    try:
        metrics = train(
            args.out,
            args.preset,
            given,
            data_root=args.data,
            device=args.device,
            compiled=args.compile,
            checkpoint_seconds=args.checkpoint_seconds,
            resume=args.resume,
            overwrite=args.overwrite,
            check=not args.no_check,
            tensorboard=args.tensorboard,
            say_start=say_start,
            say_check=say_check,
        )
    except KeyboardInterrupt:
        print("fcl train: interrupted. --resume goes on from the last checkpoint.", file=sys.stderr)
        raise
    if metrics is not None:
        print(f"{summary(metrics)}\nWrote {args.out / METRICS}")
