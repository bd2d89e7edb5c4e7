"""Opens a file by its extension. Each format's library is imported only for such a file."""

from collections.abc import Sequence
from pathlib import Path

from fcl_ext.tables._layout import Layout
from fcl_ext.tables._numpy import read_numpy
from fcl_ext.tables._options import Options
from fcl_ext.tables._sheet import Sheet
from fcl_ext.tables._text import UNPACKERS, read_text

_ANNDATA = ".h5ad", ".zarr", ".h5", ".hdf5"
_NUMPY, _PARQUET = (".npy", ".npz"), (".parquet", ".pq")
_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_UNREAD = ".loom", ".h5mu", ".h5seurat", ".rds"
_BINARY = *_ANNDATA, *_NUMPY, *_PARQUET, *_WORKBOOKS, *_UNREAD, ".tar", ".mtx"


def open_table(path: Path, options: Options, samples: Sheet | None, notes: list[str]) -> Sheet:
    suffix = _suffix(path)
    if options.layer is not None and suffix not in _ANNDATA:
        raise ValueError("only an .h5ad file or a .zarr folder has layers")
    asked = [] if samples else options.asked  # They may be the sample sheet's.
    if suffix in (*_ANNDATA, ".mtx") or path.is_dir():
        from fcl_ext.tables._cells import read_cells

        return read_cells(path, asked, options.layer, notes)
    if suffix in _NUMPY:
        return read_numpy(path, asked, notes)
    if suffix in _PARQUET:
        from fcl_ext.tables._parquet import read_parquet

        return read_parquet(path, options.asked, options.ignore, notes)
    known = (
        {name for each in samples.columns for name in each.as_text().to_pylist()} if samples else ()
    )
    return _layout(path, options, False, notes).sheet(options.asked, known)


def open_samples(path: Path, encoding: str | None, asked: Sequence[str]) -> Sheet:
    """A sample sheet is text throughout, and only its encoding is taken to be the table's."""
    try:
        if _suffix(path) in _PARQUET:
            from fcl_ext.tables._parquet import read_parquet

            return read_parquet(path, ["*"], (), [])
        return _layout(path, Options(encoding=encoding), True, []).sample_sheet(asked)
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _suffix(path: Path) -> str:
    if not (path.is_dir() or path.stat().st_size):
        raise ValueError("it is empty")
    name = path.name.lower().replace(".mtx.gz", ".mtx").replace(".tgz", ".tar.gz")
    suffix, inner = Path(name).suffix, Path(Path(name).stem).suffix
    if suffix in _UNREAD:
        raise ValueError(f"{suffix} files are not read; convert it to .h5ad first")
    if suffix == ".tar" or (suffix in UNPACKERS and inner in _BINARY):
        raise ValueError("only text is read from within an archive; unpack it first")
    return suffix


def _layout(path: Path, options: Options, is_text: bool, notes: list[str]) -> Layout:
    if path.suffix.lower() in _WORKBOOKS:
        from fcl_ext.tables._workbook import read_workbook

        return Layout(read_workbook(path, options.sheet, notes), notes)
    return Layout(read_text(path, options.separator, options.encoding, is_text, notes), notes)
