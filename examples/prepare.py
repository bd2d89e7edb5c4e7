"""Turn three public downloads into tables for `fcl contrast`; docs/report.md has the commands.

python examples/prepare.py mnist DOWNLOADS OUT    the idx files as OUT/mnist.npz
python examples/prepare.py tennis DOWNLOADS OUT   the eight tournaments as OUT/tennis.csv
python examples/prepare.py mice DOWNLOADS OUT     OUT/mice-target.csv, OUT/mice-background.csv
"""

import argparse
import csv
import gzip
import sys
from pathlib import Path

import numpy as np
from python_calamine import CalamineWorkbook


def find(folder: Path, *patterns: str) -> list[Path]:
    paths = sorted(path for name in patterns for path in folder.rglob(name) if path.is_file())
    if not paths:
        sys.exit(f"{folder} holds no {' or '.join(patterns)}")
    return paths


def read_rows(path: Path) -> list[list]:
    if path.suffix == ".xls":
        return CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        return [row for row in csv.reader(file) if row]


def write_rows(path: Path, rows: list[list]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    print(f"Wrote {len(rows) - 1:,} rows to {path}")


def read_idx(folder: Path, name: str) -> np.ndarray:
    path = find(folder, name, f"{name}.gz")[0]
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def mnist(folder: Path, out: Path) -> None:
    images, digits = (
        np.concatenate([read_idx(folder, f"{part}-{kind}-ubyte") for part in ("train", "t10k")])
        for kind in ("images-idx3", "labels-idx1")
    )
    np.savez(out / "mnist.npz", images=images, digit=digits)
    print(f"Wrote {len(images):,} images to {out / 'mnist.npz'}")


def tennis(folder: Path, out: Path) -> None:
    # The files have the same columns in the same order, but spell and repeat names differently.
    tables = [read_rows(path) for path in find(folder, "*-men-2013.csv", "*-women-2013.csv")]
    write_rows(out / "tennis.csv", [tables[0][0], *(row for rows in tables for row in rows[1:])])


def mice(folder: Path, out: Path) -> None:
    """Saline-treated mice: those shocked before exploring, against controls that explored first."""
    header, *rows = read_rows(find(folder, "Data_Cortex_Nuclear.csv", "Data_Cortex_Nuclear.xls")[0])
    group = header.index("class")
    for name, classes in (("target", ("c-SC-s", "t-SC-s")), ("background", ("c-CS-s",))):
        chosen = [row for row in rows if row[group] in classes]
        write_rows(out / f"mice-{name}.csv", [header, *chosen])


def main() -> None:
    makers = {"mnist": mnist, "tennis": tennis, "mice": mice}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", choices=makers)
    parser.add_argument("downloads", type=Path, help="searched with its subfolders")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    makers[args.data](args.downloads, args.out)


if __name__ == "__main__":
    main()
