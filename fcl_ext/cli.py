"""Fisher contrastive learning and contrastive PCA."""

import argparse
import gc
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

from fcl_ext import commands


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fcl", description=__doc__)
    subparsers = parser.add_subparsers(dest="command", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        if found.name.startswith("_"):
            continue
        command = import_module(f"{commands.__name__}.{found.name}")
        description = command.__doc__ or ""
        # An abbreviation that works today would break when a later flag shares its start.
        subparser = subparsers.add_parser(
            found.name,
            help=description.partition("\n")[0],
            description=description,
            allow_abbrev=False,
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    if argv is None:
        # Searching torch's modules for garbage, again and again and at the exit, takes a second.
        gc.freeze()
    try:
        args.run(args)
    except ModuleNotFoundError as error:
        problem = f"{error}. In the fcl-ext folder, `pip install '.[all]'` brings what it needs."
    except (ValueError, OSError) as error:
        problem = str(error)
    except RuntimeError as error:
        if "operator torchvision::" not in str(error):
            raise
        problem = f"{error}. Install torch and torchvision as a pair, from one source."
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    print(f"fcl {args.command}: {problem}", file=sys.stderr)
    return 1
