"""Write an encoder's features for each image as a table that `fcl contrast` reads."""

import argparse
import shlex
from pathlib import Path

from fcl_ext._common.files import check_folder
from fcl_ext.commands._settings import add_checkpoint, chosen_encoder
from fcl_ext.commands._terminal import say_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv", help="the table")
    parser.add_argument(
        "--split", choices=("all", "train", "test"), default="all", help="default: all"
    )
    add_checkpoint(parser)


def run(args: argparse.Namespace) -> None:
    if args.out.suffix.lower() != ".csv" or args.out.is_dir():
        raise ValueError(f"--out must name a .csv file, but got {args.out}")

    from fcl_ext._common.devices import choose_device
    from fcl_ext.training import export, files, scoring

    check_folder(args.out.parent)
    if not args.overwrite:
        files.refuse_existing(args.out)
    (stored, changes), device = chosen_encoder(args), choose_device(args.device)
    _, data = scoring.data_for(stored, args.data, **changes)
    say_notes(data.notes)
    parts = ("train", "test") if args.split == "all" else (args.split,)
    rows = export.write_embeddings(args.out, stored.encoder(), data, parts, device)
    print(f"Wrote {rows:,} rows to {args.out}")
    if data.classes:
        print(f"Contrast the classes with: fcl contrast {shlex.quote(str(args.out))} --label label")
