"""Single-cell files: AnnData's .h5ad and .zarr, and what Cell Ranger writes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from fcl_ext._common.matrices import in_reach
from fcl_ext._common.memory import require_memory
from fcl_ext.tables import _10x
from fcl_ext.tables._names import NameIndex, distinct_names, feature_names
from fcl_ext.tables._sheet import Column, Sheet
from fcl_ext.tables._wording import counted, quoted, reading


def read_cells(path: Path, asked: Sequence[str], layer: str | None, notes: list[str]) -> Sheet:
    """Cells in rows and genes in columns. What is asked for are columns of `obs`."""
    uns: dict[str, Any] = {}
    if path.suffix.lower() != ".zarr" and (path.is_dir() or ".mtx" in path.name.lower()):
        matrix, obs, genes = _10x.read_folder(path, notes)
    else:
        with _opened(path) as file:
            if "obs" in file:
                (matrix, obs, genes), uns = _read_anndata(file, asked, layer)
            else:
                matrix, obs, genes = _10x.read_h5(file, notes)
                if layer is not None:
                    raise ValueError(f"there is no layer {layer!r}; it has only counts")
    if matrix.shape != (len(obs), len(genes)):
        raise ValueError(
            f"its matrix is {' × '.join(map(str, matrix.shape))}, but it names "
            f"{counted(len(obs), 'cell')} and {counted(len(genes), 'gene')}"
        )
    sheet = Sheet(distinct_names(genes, notes), [], np.arange(1, len(obs) + 1), matrix=matrix)
    sheet.index, sheet.uns = {"": Column.of(obs.index)}, uns
    for name, (_, cells) in zip(distinct_names([*map(str, obs)], []), obs.items(), strict=True):
        is_numeric = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iufb"
        sheet.obs[name] = Column(stored=cells.to_numpy()) if is_numeric else Column.of(cells)
    return sheet


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import anndata  # noqa: F401
        import h5py
    except ModuleNotFoundError:
        raise ValueError(
            "reading it needs anndata; in the fcl-ext folder, `pip install '.[cells]'` brings it"
        ) from None
    if not path.is_dir():
        with reading("it"):
            file = h5py.File(path)
        with file:
            yield file
        return
    if not find_spec("zarr"):  # anndata brings it from 0.12 on.
        raise ValueError("reading it needs zarr, which `pip install zarr` brings")
    import zarr
    from numcodecs.registry import codec_registry

    # A store may ask for its chunks to be unpickled, which would run any code in them.
    unsafe = codec_registry.pop("pickle")
    try:
        with reading("it"):
            store = zarr.open_group(str(path.resolve()), mode="r")
            store["obs"]
        yield store
    finally:
        codec_registry["pickle"] = unsafe


def _read_anndata(
    file: Any, asked: Sequence[str], layer: str | None
) -> tuple[_10x.Cells, dict[str, Any]]:
    """Element by element, since `read_h5ad` would load every layer and embedding."""
    from anndata.io import read_elem, sparse_dataset

    with reading("it"):
        places = {name: (f"layers/{name}", "var") for name in file.get("layers", ())}
        places = {**({"raw": ("raw/X", "raw/var")} if "raw/X" in file else {}), **places}
        has_x, is_old = "X" in file, hasattr(file["obs"], "shape")
    if is_old:
        raise ValueError(
            "it has the layout of anndata before 0.7; open it with anndata.read_h5ad and "
            "write it again"
        )
    if not (has_x or places):
        raise ValueError("it holds no matrix: neither X, nor raw, nor a layer")
    if layer is None and not has_x:
        raise ValueError(f"it has no X; choose a --layer from {quoted(list(places))}")
    if layer is not None and not places:
        raise ValueError(f"there is no layer {layer!r}; it has only X")
    values, genes = ("X", "var")
    if layer is not None:
        values, genes = list(places.values())[NameIndex(list(places), "layer").one(layer)]
    with reading("its obs"):
        obs = read_elem(file["obs"])
    for name in asked:  # A mistyped name should not wait for the matrix.
        Sheet([], [], np.zeros(0), obs=dict.fromkeys(map(str, obs), Column())).find(name)
    with reading("its uns"):
        entries = {name: file["uns"][name] for name in file.get("uns", ())}
        uns = {
            name: read_elem(entry)
            for name, entry in entries.items()
            if name in obs and hasattr(entry, "keys") and "params" in entry
        }
    with reading(f"its {genes}"):
        var = read_elem(file[genes])
    columns = {"": var.index, **var.select_dtypes(exclude=["number", "bool"])}
    names = feature_names({str(n): Column.of(c).as_text() for n, c in columns.items()}, len(var))
    with reading(f"its {values}"):
        stored = file[values] if hasattr(file[values], "shape") else sparse_dataset(file[values])
        data = file[values]["data"] if getattr(stored, "format", None) == "csc" else None
    if data is not None:
        advice = "store it by rows, with adata.X = adata.X.tocsr(), which is read in pieces"
        size = data.shape[0] * (2 * max(4, data.dtype.itemsize) + 12)
        require_memory(size, f"its {values}, which is stored by columns,", advice)
    with reading(f"its {values}"):
        return (in_reach(stored, values), obs, names), uns
