"""Does --robust keep a fine-tuned ResNet-18 off marks that are tied to the flowers' classes?"""

import json
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import torch

from benchmarks.diagnosis.planting import plant
from benchmarks.timing import machine, markdown_table
from benchmarks.training.cells import Scores, parser
from benchmarks.training.results import spread
from fcl_ext._common.devices import choose_device
from fcl_ext._images import probes
from fcl_ext._images.data import Dataset, Split, load
from fcl_ext._images.features import embed
from fcl_ext.training import files
from fcl_ext.training.checkpoint import Checkpoint
from fcl_ext.training.config import resolve
from fcl_ext.training.pretraining import Runtime, pretrain
from fcl_ext.training.world import World

ENCODER = "timm/resnet18.a1_in1k"
FLOWERS = {"dataset": "digits-on-flowers", "digits": 0, "augment": "simclr", "encoder": ENCODER}
SHORT = {
    "image_size": 96,
    "steps": 64,
    "batch_size": 32,
    "precision": "bfloat16",
    "probe_labels": 1500,
}
FULL = {"image_size": 224, "epochs": 10}
METHODS: dict[str, dict[str, Any]] = {
    "not fine-tuned": {"steps": 0, "epochs": 0},
    "Fisher": {"method": "fcl"},
    "SimCLR": {"method": "simclr"},
}
# Whether the images are marked, and whether the run is robust.
RUNS = {"clean": (False, False), "plain": (True, False), "robust": (True, True)}


def with_marks(split: Split, looks: torch.Tensor, seed: int) -> Split:
    return replace(split, stored=plant(split.images, looks, "label", 1, seed))


def measure(data: Dataset, marked: bool, device: torch.device, **settings: Any) -> Scores:
    start = Checkpoint.of_pretrained(resolve(**settings), Path())
    config, test = start.config, data.test
    if marked:
        seeded = torch.Generator().manual_seed(config.seed)
        shuffled = test.labels[torch.randperm(len(test), generator=seeded)]
        test = with_marks(test, shuffled, config.seed)
        data = replace(data, train=with_marks(data.train, data.train.labels, config.seed))
    trained = pretrain(config, data, Runtime(World(device), Path()), lambda _: None, start)
    encoder = trained.encoder()
    known = data.train[data.train.shuffled_rows()[: config.probe_labels or None]]
    probe = probes.fit_linear(embed(encoder, known, device), known.labels, len(data.classes))
    predicted = probe(embed(encoder, test, device)).argmax(1)
    return {
        "linear_accuracy": (predicted == test.labels).double().mean().item(),
        "shortcuts": [filters.findings() for filters in trained.filters()],
        "hardware": machine(),
    }


def row(name: str, runs: dict[str, list[Scores]]) -> list[str]:
    cells = [spread(runs[run]) for run in RUNS]
    clean, plain, robust = (mean(each["linear_accuracy"] for each in runs[run]) for run in RUNS)
    return [name, *cells, f"{(robust - plain) / (clean - plain):.0%}"]


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--seeds", type=int, default=3)
    args = flags.parse_args()
    size = FULL if args.full else SHORT
    data, device = load(resolve(**FLOWERS, **size), args.data), choose_device(args.device)
    stem = "fine_tuning_full" if args.full else "fine_tuning"
    scores: dict[str, dict[str, list[Scores]]] = {m: {run: [] for run in RUNS} for m in METHODS}
    for seed in range(args.seeds):
        for name, method in METHODS.items():
            for run, (marked, robust) in RUNS.items():
                path = args.cells / stem / f"{name}-{run}-{seed}.json"
                if not path.exists():
                    settings = FLOWERS | size | method | {"seed": seed, "robust": robust}
                    files.write_metrics(path, measure(data, marked, device, **settings))
                scores[name][run].append(json.loads(path.read_text()))
    header = ["", "clean photos", "marked", "marked, `--robust`", "won back"]
    settings_used = ", ".join(f"`--{key.replace('_', '-')} {value}`" for key, value in size.items())
    page = f"""# Fine-tuning past marks that are tied to the classes

Written by `python -m benchmarks.training.fine_tuning{" --full" * args.full}` on \
{scores["Fisher"]["plain"][0]["hardware"]}.

`{ENCODER}` is fine-tuned without labels on {len(data.train):,} flower photos, with
{settings_used} and otherwise the defaults.
In the marked runs each class has its own label: four letters on a coloured strip in a lower
corner, which covers a ninth of the photo. A linear probe is fitted on training photos, and
scored on {len(data.test):,} test photos **whose marks are shuffled**. Each cell is the mean
accuracy and its standard deviation over {args.seeds} seeds, which also choose the marks.
One score's standard error is about 0.015.

{markdown_table(header, [row(name, runs) for name, runs in scores.items()])}
"Won back" is the share of the gap between the first two columns that `--robust` closes.
A robust run has two networks' features, which may help on any data. The first row has no such help,
and shows what blanking the marks does alone.
"""
    (args.out / f"{stem}.md").write_text(page, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
