"""Which shortcuts that are tied to a class does the diagnosis find, and how often is it wrong?"""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.diagnosis.planting import plant
from benchmarks.timing import machine, markdown_table
from benchmarks.training.cells import Cells, cifar_parser
from fcl_ext._images import probes
from fcl_ext._images.data import Dataset, Split
from fcl_ext._images.features import embed
from fcl_ext.diagnosis.sample import USUAL_SIZE
from fcl_ext.diagnosis.ties import find_ties
from fcl_ext.training import files
from fcl_ext.training.config import resolve

KINDS = ("logo", "text", "watermark", "border", "cast", "white balance")
STRENGTHS = (0.05, 0.1, 0.25, 0.5, 1.0)
EXTENTS = ("every class", "one class", "half of one class")
COSTLY = 0.02
CLEAN_SIZES, CLEAN_DRAWS = (256, 1024, USUAL_SIZE), 10
CPU = torch.device("cpu")

Case = dict[str, Any]


def is_for_tuning(case: Case) -> bool:
    return case["data"] == "CIFAR" and case["kind"] in ("logo", "cast")


def shuffled(values: Tensor, seed: int) -> Tensor:
    return values[torch.randperm(len(values), generator=torch.Generator().manual_seed(seed))]


def in_colour(split: Split) -> Split:
    return replace(split, stored=split.images.expand(-1, 3, -1, -1))


def looks_of(labels: Tensor, extent: str, target: int) -> Tensor:
    if extent == "every class":
        return labels
    some = shuffled(torch.arange(len(labels)), 0) % 2 == 0 if "half" in extent else True
    return torch.where((labels == target) & some, 0, -1)


def accuracy(encoder: nn.Module, train: Split, test: Split) -> float:
    probe = probes.fit_linear(embed(encoder, train, CPU), train.labels, int(train.labels.max()) + 1)
    return (probe(embed(encoder, test, CPU)).argmax(1) == test.labels).double().mean().item()


def planted_cases(name: str, data: Dataset, encoder: nn.Module) -> Iterator[Case]:
    train = in_colour(data.sample(USUAL_SIZE).train)
    test = in_colour(data.test[shuffled(torch.arange(len(data.test)), 0)[:2000]])
    clean = accuracy(encoder, train, test)
    # Each case has another look and another class.
    for seed, (kind, strength, extent) in enumerate(product(KINDS, STRENGTHS, EXTENTS)):
        target = seed // len(EXTENTS) % len(data.classes)
        own, unseen = (looks_of(split.labels, extent, target) for split in (train, test))
        tied = replace(train, stored=plant(train.images, own, kind, strength, seed))
        untied = replace(test, stored=plant(test.images, shuffled(unseen, 1), kind, strength, seed))
        named = {tie.label for tie in find_ties(tied)}
        yield {
            "data": name,
            "kind": kind,
            "strength": strength,
            "extent": extent,
            "cost": clean - accuracy(encoder, tied, untied),
            "found": bool(named) if extent == "every class" else target in named,
            "other_class": extent != "every class" and bool(named - {target}),
            "shuffled": bool(find_ties(replace(tied, labels=shuffled(tied.labels, seed)))),
        }


def clean_cases(data: Dataset) -> Iterator[Case]:
    """Random samples. Every other one is of two classes alone, where nothing else is typical."""
    for size, draw in product(CLEAN_SIZES, range(CLEAN_DRAWS)):
        split = data.train[shuffled(torch.arange(len(data.train)), size + draw)]
        if draw % 2:
            pair = shuffled(torch.arange(len(data.classes)), size + draw)[:2]
            split = split[torch.isin(split.labels, pair)]
        yield {"size": size, "draw": draw, "ties": [tie.kind for tie in find_ties(split[:size])]}


def measure(cells: Cells, name: str, settings: dict[str, Any]) -> dict[str, Any]:
    settings = settings | {"steps": 300, "augment": "crop"}
    data, encoder = cells.data(resolve(**settings)), cells.checkpoint(settings).encoder()
    if data.train.input_shape[0] == 1:
        encoder.register_forward_pre_hook(lambda _, inputs: inputs[0].mean(1, keepdim=True))
    planted = list(planted_cases(name, data, encoder))
    return {"planted": planted, "clean": list(clean_cases(data)), "hardware": machine()}


def count(cases: list[Case], key: str = "found") -> str:
    hits = sum(bool(case[key]) for case in cases)
    return f"{hits} of {len(cases)} ({hits / len(cases):.0%})" if cases else "none"


def by_strength(cases: list[Case], key: str) -> str:
    rows = []
    for value in dict.fromkeys(case[key] for case in cases):
        own = [case for case in cases if case[key] == value]
        levels = ([case for case in own if case["strength"] == level] for level in STRENGTHS)
        shares = (f"{sum(case['found'] for case in each) / len(each):.0%}" for each in levels)
        rows.append([value, *shares, count([case for case in own if case["cost"] >= COSTLY])])
    return markdown_table([key, *(f"{level:.0%}" for level in STRENGTHS), "costly, found"], rows)


def page(results: dict[str, Any]) -> str:
    cases = [case for result in results.values() for case in result["planted"]]
    held = [case for case in cases if not is_for_tuning(case)]
    costly = [case for case in held if case["cost"] >= COSTLY]
    whole, half = ([c for c in costly if ("half" in c["extent"]) == own] for own in (False, True))
    alarms = [
        [
            name,
            count(result["clean"], "ties"),
            count(result["planted"], "shuffled"),
            count([c for c in result["planted"] if c["extent"] != "every class"], "other_class"),
        ]
        for name, result in results.items()
    ]
    missed = [
        [c["data"], c["kind"], c["extent"], f"{c['strength']:.0%}", f"{100 * c['cost']:.1f}"]
        for c in sorted(costly, key=lambda case: -case["cost"])
        if not c["found"]
    ]
    return f"""# Finding shortcuts that are tied to a class

Written by `python -m benchmarks.diagnosis.planted_shortcuts` on {results["CIFAR"]["hardware"]}.

**Of the shortcuts that cost a probe two points or more, {count(costly)} are found:**
{count(whole)} of those on whole classes, and {count(half)} of those on half a class.
The thresholds are set on scikit-learn's digits, and on CIFAR's logos and casts, which the detection
rates leave out. Of the costly ones among those, \
{count([c for c in cases if is_for_tuning(c) and c["cost"] >= COSTLY])} \
are found.

Each case draws one kind of shortcut on {USUAL_SIZE:,} training images: a different one on every
class, or one on one class, or one on half of that class. Strength is opacity. A cast is a veil of
colour, and a white balance dims channels; at full strength each changes a value by up to 40%.
The flowers have 64 pixels a side, CIFAR 32 and MNIST 28.

The probe is logistic regression on the small encoder, trained for 300 steps on clean images. A
shortcut's cost is the accuracy lost when the probe is fitted with it, and tested on up to 2,000
images on which it is shuffled. On the flowers' 734 test images, that cost is uncertain by about a
point. A case counts as found if the planted class is named, or any class where all have one.

## Detection by strength

{by_strength(held, "kind")}
{by_strength(held, "extent")}
{by_strength(held, "data")}
## False alarms

A clean sample has up to {", ".join(f"{size:,}" for size in CLEAN_SIZES)} images, of all classes or
of two. The samples of one data set overlap. The other two columns use the planted cases.

{markdown_table(["data", "clean", "labels shuffled", "a class without it is named"], alarms)}
## The costly shortcuts that are missed

{markdown_table(["data", "kind", "on", "strength", "cost in points"], missed)}"""


def main() -> None:
    args = cifar_parser(__doc__).parse_args()
    sets = {
        "CIFAR": {"dataset": args.cifar},
        "flowers": {"dataset": "digits-on-flowers", "digits": 0},
        "MNIST": {"dataset": "mnist"},
    }
    cells, results = Cells(args), {}
    for name, settings in sets.items():
        path = Path(args.cells, "planted_shortcuts", f"{name}.json")
        if not path.exists():
            files.write_metrics(path, measure(cells, name, settings))
        results[name] = json.loads(path.read_text())
    (args.out / "planted_shortcuts.md").write_text(text := page(results), encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
