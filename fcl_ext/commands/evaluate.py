"""Score a checkpoint on its own data set or another, and draw its spectrum and saliency maps."""

import argparse
from pathlib import Path

from fcl_ext.commands._settings import add_checkpoint, given_settings
from fcl_ext.report.output import check_folder

_OUTPUTS = ("evaluation.json", "spectrum.png", "saliency.png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = f"the folder for {', '.join(_OUTPUTS)}"
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=text)
    add_checkpoint(parser, "probe", "probe_labels")


def run(args: argparse.Namespace) -> None:
    from fcl_ext.training import figures, files, scoring
    from fcl_ext.training.checkpoint import Checkpoint
    from fcl_ext.training.world import choose_device

    scores, spectrum, saliency = (args.out / name for name in _OUTPUTS)
    check_folder(args.out)
    if not args.overwrite:
        files.refuse_existing(scores, spectrum, saliency)
    stored, device = Checkpoint.load(args.checkpoint), choose_device(args.device)
    config, data = scoring.data_for(stored, args.data, **given_settings(args))
    metrics, trained = scoring.score(stored, config, data, device)
    files.write_metrics(scores, metrics)
    drawn = {}
    if stored.history:
        drawn[spectrum] = figures.spectrum_figure(stored.history)
    if trained.probe is not None and data.test.images.dim() == 4:
        models = {config.method: (stored.encoder(), trained.probe)}
        drawn[saliency] = figures.saliency_figure(models, data, device)
    for path in (spectrum, saliency):
        if path in drawn:
            with files.replacing(path) as partial:
                drawn[path].savefig(partial, format="png", dpi=120)
        else:
            path.unlink(missing_ok=True)
    print(f"{scoring.summary(metrics)}\nWrote {', '.join(map(str, [scores, *drawn]))}")
