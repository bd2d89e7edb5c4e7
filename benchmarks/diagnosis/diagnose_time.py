"""How long does `fcl diagnose` take on 2,000 photos, with and without a pretrained encoder?"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.diagnosis.collecting import collect
from benchmarks.diagnosis.photos import RESNET, read
from benchmarks.timing import machine, markdown_table
from benchmarks.training.cells import parser
from fcl_ext._images.data.public import unpacked

PHOTOS, SIDE, MARKED = 2000, 256, "roses"
# The flags, and how many turns each version gets.
RUNS = {"": 3, "--image-size 224": 1, f"--encoder {RESNET}": 2}


def write_photos(root: Path, folder: Path) -> None:
    photos = read(unpacked(root, "flower_photos"), most=PHOTOS)
    for row, (image, name) in enumerate(zip(*photos, strict=True)):
        image = image.resize([SIDE * side // min(image.size) for side in image.size])
        image = collect(image, "watermark", 1.0, 0, row) if name == MARKED else image
        (folder / name).mkdir(parents=True, exist_ok=True)
        image.save(folder / name / f"{row}.jpg", quality=90)


def measure(checkout: Path, photos: Path, chosen: str, out: Path) -> tuple[float, dict]:
    flags = ["--dataset", photos, "--device", "cpu", "--out", out, *chosen.split()]
    command = [sys.executable, "-m", "fcl_ext", "diagnose", *flags]
    start = time.perf_counter()
    subprocess.run(
        command, check=True, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)}
    )
    return time.perf_counter() - start, json.loads((out / "summary.json").read_bytes())


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--before", type=Path, help="a built checkout of an earlier release")
    args = flags.parse_args()
    cells, rows = args.cells.resolve(), []
    if not (photos := cells / "watermarked_flowers").exists():
        write_photos(args.data, photos)
    for number, chosen in enumerate(RUNS):
        # Kept, so that an interrupted run goes on.
        if (kept := cells / "diagnoses" / f"row {number}.json").exists():
            rows.append(json.loads(kept.read_bytes()))
            continue
        checkouts = {"now": Path.cwd()} | ({"before": args.before.resolve()} if args.before else {})
        turns = [
            [measure(own, photos, chosen, kept.parent / name) for name, own in checkouts.items()]
            for _ in range(RUNS[chosen])
        ]
        seconds, *then = np.median([[own for own, _ in turn] for turn in turns], axis=0)
        before = [f"{then[0]:.1f}", f"{seconds / then[0]:.2f}"] if then else ["", ""]
        summary = turns[0][0][1]
        reliances = ", ".join(f"{tie['reliance']:.2f}" for tie in summary["ties"] if tie["probe"])
        name = f"`{chosen}`" if chosen else "none"
        rows.append([name, f"{seconds:.1f}", *before, summary["verdict"], reliances])
        kept.write_text(json.dumps(rows[-1]))
    header = ["flags", "seconds", "the release before", "ratio", "verdict", "reliance"]
    page = f"""# The time of a diagnosis

Written by `python -m benchmarks.diagnosis.diagnose_time --before CHECKOUT` on {machine()}.

The folder has {PHOTOS:,} flower photos as JPEGs with a short side of {SIDE} pixels, and a watermark
across the {MARKED}. The ResNet takes them at 224 pixels. A time is that of the whole command, with
its imports and its page, after the model has been downloaded. The versions take turns, and the
three rows are medians of {", ".join(map(str, RUNS.values()))} turns. Runs differ by about a tenth.

{markdown_table(header, rows)}"""
    (args.out / "diagnose_time.md").write_text(page, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
