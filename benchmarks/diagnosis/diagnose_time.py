"""How long does `fcl diagnose` take on 2,000 photos with a pretrained encoder?"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.diagnosis.planting import plant
from benchmarks.timing import machine, markdown_table
from benchmarks.training.cells import parser
from fcl_ext._images.data import load
from fcl_ext.training.config import resolve

PHOTOS, SIDE, MARKED = 2000, 256, "roses"
RUNS = {
    "data": "--image-size 224",
    "resnet": "--encoder timm/resnet18.a1_in1k",
    "dinov2": "--encoder facebook/dinov2-small --image-size 112 --sample 256",
}


def write_photos(root: Path, folder: Path) -> None:
    settings = resolve(dataset="digits-on-flowers", digits=0, image_size=SIDE)
    data = load(settings, root, most=PHOTOS)
    looks = torch.where(data.train.labels == data.classes.index(MARKED), 0, -1)
    images = plant(data.train.images, looks, "text", 0.8).permute(0, 2, 3, 1)
    for row, label in enumerate(data.train.labels.tolist()):
        (own := folder / data.classes[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.asarray(images[row])).save(own / f"{row}.jpg", quality=90)


def measure(photos: Path, chosen: str, out: Path) -> list[str]:
    flags = ["--dataset", photos, "--device", "cpu", "--out", out, *chosen.split()]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "fcl_ext", "diagnose", *flags], check=True)
    seconds = time.perf_counter() - start
    summary = json.loads((out / "summary.json").read_bytes())
    reliances = (f"{tie['reliance']:.2f}" for tie in summary["ties"] if summary["encoder"])
    return [f"`{chosen}`", f"{seconds:.0f}", summary["verdict"], ", ".join(reliances)]


def main() -> None:
    args = parser(__doc__).parse_args()
    if not (photos := args.cells / "marked_flowers").exists():
        write_photos(args.data, photos)
    rows = [measure(photos, RUNS[name], args.cells / "diagnoses" / name) for name in RUNS]
    page = f"""# The time of a diagnosis

Written by `python -m benchmarks.diagnosis.diagnose_time` on {machine()}.

The folder has {PHOTOS:,} flower photos as JPEGs of {SIDE} pixels, with four white letters on the
{MARKED}. The ResNet takes them at 224 pixels. Each time is one run of the whole command, with its
imports and its page, after the model has been downloaded.

{markdown_table(["flags", "seconds", "verdict", "reliance"], rows)}"""
    (args.out / "diagnose_time.md").write_text(page, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
