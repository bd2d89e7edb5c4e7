"""Does the repair win back a probe's recall of ordinary roses?"""

import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

import fcl_ext
from benchmarks.diagnosis.collecting import saved
from benchmarks.diagnosis.photos import predicted, read, resnet
from benchmarks.timing import machine, markdown_table
from benchmarks.training.cells import parser
from fcl_ext._images.data.public import unpacked
from fcl_ext._images.repair import Repair
from fcl_ext.training import files

SEEDS, SAMPLE, TESTED, SIDES = range(3), 1024, 0.3, (96, 128, 224)
SHORTCUTS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "greyscale": lambda image: saved(image.convert("L"), 80),
    "JPEG quality 10": partial(saved, quality=10),
    "saved at 64 × 48": lambda image: saved(image.resize((64, 48)), 80),
}
RUNS = ("clean", "no repair", "repaired", "clean, repaired")


class Roses:
    def __init__(self, data: Path) -> None:
        self.photos, self.names = read(unpacked(data, "flower_photos"))
        self.labels = np.unique(self.names, return_inverse=True)[1]
        self.is_rose = self.names == "roses"
        self.tests = [np.random.default_rng(s).random(len(self.photos)) < TESTED for s in SEEDS]
        self.repair, self.features = cache(self._repair), cache(self._features)

    def measure(self, shortcut: str, side: int) -> dict[str, list]:
        """Each run's recall and accuracy, by seed, and the steps of the repairs."""
        runs, repairs = [], [self.repair(shortcut, seed) for seed in SEEDS]
        for test, repair in zip(self.tests, repairs, strict=True):
            plain = self.features(shortcut=None, repair=None, side=side)
            tied = self.features(shortcut=shortcut, repair=None, side=side)
            ordinary = self.features(shortcut=None, repair=repair, side=side)
            repaired = self.features(shortcut=shortcut, repair=repair, side=side)
            pairs = (plain, plain), (tied, plain), (repaired, ordinary), (ordinary, ordinary)
            runs.append([self._scores(*pair, test) for pair in pairs])
        steps = {", ".join(map(str, Repair.parse(each).steps)) or "none" for each in repairs}
        by_run = dict(zip(RUNS, np.swapaxes(runs, 0, 1).tolist(), strict=True))
        return by_run | {"steps": sorted(steps)}

    def _repair(self, shortcut: str, seed: int) -> str:
        train = [
            (SHORTCUTS[shortcut](self.photos[row]) if self.is_rose[row] else self.photos[row], name)
            for row, name in enumerate(self.names)
            if not self.tests[seed][row]
        ]
        return json.dumps(fcl_ext.diagnose(train, sample=SAMPLE, image_size=32).repair.describe())

    def _features(self, shortcut: str | None, repair: str | None, side: int) -> Tensor:
        change = Repair.parse(repair) if repair else Repair()
        if not shortcut:
            return resnet(side)([change(photo) for photo in self.photos])
        features = self.features(shortcut=None, repair=repair, side=side).clone()
        rows = np.flatnonzero(self.is_rose)
        stored = (SHORTCUTS[shortcut](self.photos[row]) for row in rows)
        features[rows] = resnet(side)(list(map(change, stored)))
        return features

    def _scores(self, known: Tensor, ordinary: Tensor, test: np.ndarray) -> list[float]:
        right = predicted(known[~test], self.labels[~test], ordinary[test]) == self.labels[test]
        return [right[self.is_rose[test]].mean(), right.mean()]


def row_of(cell: dict[str, list]) -> list[str]:
    means = [np.mean(cell[run], axis=0) for run in RUNS]
    gaps = np.subtract(cell["repaired"], cell["clean"])[:, 0]
    each = ", ".join(f"{gap:+.2f}" for gap in gaps)
    scores = [f"{recall:.3f}; {accuracy:.3f}" for recall, accuracy in means]
    return [*scores, f"**{gaps.mean():+.3f}** ({each})"]


def main() -> None:
    args = parser(__doc__).parse_args()
    roses, rows, steps = Roses(args.data), [], {}
    for side in SIDES:
        for shortcut in SHORTCUTS:
            # Kept, so that an interrupted run goes on.
            if not (kept := args.cells / "repair" / f"{shortcut} at {side}.json").exists():
                files.write_metrics(kept, roses.measure(shortcut, side))
            cell = json.loads(kept.read_bytes())
            rows.append([str(side), shortcut, *row_of(cell)])
            steps[shortcut] = "; ".join(cell["steps"])
    header = ["pixels", "the roses in training", *RUNS, "repaired recall beside clean"]
    page = f"""# What the repair wins back

Written by `python -m benchmarks.diagnosis.repair` on {machine()}.

Among {len(roses.photos):,} flower photos with a short side of 128, all roses in training have a
shortcut. The test photos, {TESTED:.0%} of all, are ordinary. Each of {len(SEEDS)} seeds draws
another split. `fcl_ext.diagnose` examines {SAMPLE:,} training photos, and its `repair` is applied
to training and test photos alike. The probe is logistic regression on a pretrained ResNet-18's
features, in bfloat16 and at three sizes of input.

A cell has the mean recall of ordinary roses, and the mean accuracy over all classes. "Clean,
repaired" applies the same repair to photos that never had the shortcut. It shows the price of the
information that the repair gives up, apart from anything that is left of the shortcut. The last
column has each seed's difference in brackets.

{markdown_table(header, rows)}
{markdown_table(["the roses in training", "the repair"], map(list, steps.items()))}"""
    (args.out / "repair.md").write_text(page, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
