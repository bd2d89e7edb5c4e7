"""Score a run or a pretrained encoder on a data set, and draw its spectrum and saliency maps."""

import argparse
import io
from pathlib import Path

from fcl_ext._common.files import check_folder, write_files
from fcl_ext.commands._settings import add_checkpoint, chosen_encoder
from fcl_ext.commands._terminal import say_notes

_OUTPUTS = ("evaluation.json", "spectrum.png", "saliency.png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = f"the folder for {', '.join(_OUTPUTS)}"
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help=text)
    add_checkpoint(parser, "probe", "probe_labels")


def run(args: argparse.Namespace) -> None:
    from fcl_ext._common.devices import choose_device
    from fcl_ext.commands._scores import summary
    from fcl_ext.training import figures, files, scoring

    scores, spectrum, saliency = _OUTPUTS
    check_folder(args.out)
    if not args.overwrite:
        files.refuse_existing(*(args.out / name for name in _OUTPUTS))
    (stored, changes), device = chosen_encoder(args), choose_device(args.device)
    config, data = scoring.data_for(stored, args.data, **changes)
    say_notes(data.notes)
    metrics, trained = scoring.score(stored, config, data, device)
    drawn = {}
    if stored.history:
        drawn[spectrum] = figures.spectrum_figure(stored.history)
    if trained.probe is not None and len(stored.input_shape) == 3:
        name = config.method if stored.stages else "pretrained"
        drawn[saliency] = figures.saliency_figure(
            {name: (stored.encoder(), trained.probe)}, data, device
        )
    contents = {scores: files.metrics_text(metrics).encode()}
    for name, figure in drawn.items():
        figure.savefig(stream := io.BytesIO(), format="png", dpi=120)
        contents[name] = stream.getvalue()
    # An earlier evaluation's picture would pass for this one's. Without one it is the user's.
    write_files(args.out, contents, _OUTPUTS if (args.out / scores).exists() else ())
    written = ", ".join(str(args.out / name) for name in contents)
    print(f"{summary(metrics)}\nWrote {written}")
