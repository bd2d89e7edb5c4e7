"""The field's files: features in rows, sample sheets, compression, and single cells."""

import bz2
import gzip
import json
import lzma
import pickle
import tracemalloc
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import io, sparse

from fcl_ext._common import matrices, memory
from fcl_ext.cli import main
from fcl_ext.contrast._analysis import inputs
from fcl_ext.contrast._analysis.request import Request
from fcl_ext.tables import read_table

COUNTS = np.random.default_rng(0).integers(0, 900, (6, 8))
GENES = [f"G{at}" for at in range(8)]
NAMES = ["wt_1", "wt_10", "wt_2", "ko_1", "ko_10", "ko_2"]
GROUPS = ["wt"] * 3 + ["ko"] * 3
SHEET = pd.DataFrame({"sample": NAMES, "group": GROUPS, "day": ["Day 1", "Day 2"] * 3})[::-1]


def in_rows(*above, lead="{gene}", separator=","):
    """The lines above the data, and then a line for each gene."""
    rows = [
        [lead.format(gene=gene, at=at + 1, start=1000 * at + 7), *map(str, counts)]
        for at, (gene, counts) in enumerate(zip(GENES, COUNTS.T, strict=True))
    ]
    return "".join(f"{','.join(row)}\n" for row in [*above, *rows]).replace(",", separator)


def header(lead, form="{}"):
    return [lead, *map(form.format, NAMES)]


def read(folder, text, sheet=None, **options):
    (folder / "t.txt").write_text(text)
    if sheet is not None:
        sheet.to_csv(folder / "s.csv", index=False)
        options["samples"] = folder / "s.csv"
    return read_table(folder / "t.txt", **options)


def assert_is_the_study(table, features=GENES, groups=GROUPS):
    assert_array_equal(sparse.csr_array(table.values).toarray(), COUNTS)
    assert table.features == features
    assert [table.clusters[code] for code in table.labels] == groups


FEATURE_COUNTS = in_rows(
    ['# Program:featureCounts v2.0.6; Command:"featureCounts" "-a" "genes.gtf"'],
    header("Geneid,Chr,Start,End,Strand,Length", "bam/{}.sorted.bam"),
    lead="{gene},chr1,{start},9{start},+,5{start}",
    separator="\t",
)
MZMINE = in_rows(
    header("row ID,row m/z,row retention time,annotation network number", "{}.mzML Peak area"),
    lead="{at},{start}.5,2.5,3",
).replace("\n", ",\n")
PEAKS = [f"{at + 1}_{1000 * at + 7}.5_2.5" for at in range(8)]
GEO_FIELDS = [
    ["!Series_title", '"A study"'],
    *[["!Series_contributor", '"A; B C"']] * 250,
    [""],
    header("!Sample_title", '"{}"'),
    ["!Sample_characteristics_ch1", *['"group: wt"'] * 3, *['"sex: F"'] * 3],
    ["!Sample_characteristics_ch1", *['""'] * 3, *['"group: ko"'] * 3],
    ["!series_matrix_table_begin"],
    ['"ID_REF"', *(f'"GSM{at}"' for at in range(6))],
]
GEO = in_rows(*GEO_FIELDS, lead='"{gene}"', separator="\t") + "!series_matrix_table_end\n"
WITH_A_SHEET = {
    "plain": in_rows(header("gene")),
    "pandas": in_rows(header("")),
    "R": in_rows(NAMES, separator="\t"),
    "symbols": in_rows(header("gene_id,gene_name,width"), lead="ENSG{at},{gene},{start}"),
    "HTSeq": in_rows(header("gene")) + "__no_feature,9,9,9,9,9,9\n",
    "featureCounts": FEATURE_COUNTS,
    "MZmine": MZMINE,
    "GEO": GEO,
    "samples in rows": pd.DataFrame(COUNTS, NAMES, GENES).to_csv(),
}


@pytest.mark.parametrize("form", WITH_A_SHEET)
def test_a_sample_sheet_is_joined_the_way_that_the_names_fit(tmp_path, form):
    table = read(tmp_path, WITH_A_SHEET[form], SHEET, label="group")
    assert_is_the_study(table, PEAKS if form == "MZmine" else GENES)
    assert table.obs["day"].tolist() == ["Day 1", "Day 2"] * 3


@pytest.mark.parametrize("form", ["featureCounts", "MZmine", "GEO"])
def test_known_formats_need_no_sheet(tmp_path, form):
    assert_array_equal(read(tmp_path, WITH_A_SHEET[form]).values, COUNTS)


@pytest.mark.parametrize("form", ["{}", "X{}"])
def test_samples_named_by_numbers(tmp_path, form):
    numbers = [1244, 107, 1016, 101, 1488, 1039]
    text, sheet = in_rows(["gene", *map(form.format, numbers)]), SHEET.assign(sample=numbers[::-1])
    assert_is_the_study(read(tmp_path, text, sheet, label="group"))


@pytest.mark.parametrize(
    "text",
    [
        in_rows(header("Filename"), ["group", *GROUPS]),
        in_rows(["group", *GROUPS], header("name")),
        in_rows(["group", *GROUPS]),
        in_rows(header("name,mz"), ["group,", *GROUPS], lead="{gene},{start}.5"),
        in_rows(header("name"), ["batch", *"121212"], ["group", *GROUPS]),
        in_rows(header("name")) + ",".join(["group", *GROUPS]),
        GEO,
        in_rows(
            [",,,group", *GROUPS],
            [",,,Injection order", *"123456"],
            header("Alignment ID,Average Mz,Feature name,MS/MS spectrum"),
            lead="{at},{start}.5,{gene},70:1 90:5",
        ),
    ],
    ids=["second", "first", "alone", "annotated", "below numbers", "last", "GEO", "MS-DIAL"],
)
def test_groups_in_a_row(tmp_path, text):
    assert_is_the_study(read(tmp_path, text, label="group"))


def test_numbered_groups_in_a_row(tmp_path):
    table = read(tmp_path, in_rows(header("name"), ["group", *"111222"]), label="group")
    assert_is_the_study(table, groups=[*"111222"])


def test_a_series_matrix_without_values_is_a_sample_sheet(tmp_path):
    text = "".join("\t".join(row) + "\n" for row in GEO_FIELDS)
    with pytest.raises(ValueError, match="this file as --samples"):
        read(tmp_path, text)
    sheet = (tmp_path / "t.txt").rename(tmp_path / "series.txt")
    assert_is_the_study(read(tmp_path, FEATURE_COUNTS, samples=sheet, label="group"))


def test_a_table_that_fits_both_ways_is_asked_about(tmp_path, capsys):
    square = pd.DataFrame(COUNTS[:, :6], NAMES, NAMES).to_csv()
    with pytest.raises(ValueError, match=r"fits both ways.*--features-in rows"):
        read(tmp_path, square, SHEET)
    assert_array_equal(read(tmp_path, square, SHEET, features_in="rows").values, COUNTS[:, :6].T)
    (path := tmp_path / "t.csv").write_text(WITH_A_SHEET["plain"])
    assert main(["contrast", str(path), "--cluster", "--out", str(tmp_path / "out")]) == 1
    assert "fits both ways" in capsys.readouterr().err


def test_names_of_groups_of_columns_above_a_sheets_header(tmp_path):
    (tmp_path / "s.csv").write_text("Details,,Design\n" + SHEET.to_csv(index=False))
    table = read(tmp_path, in_rows(header("gene")), samples=tmp_path / "s.csv", label="group")
    assert_is_the_study(table)


def test_a_sheets_first_row_is_no_header_for_holding_a_name_that_was_asked_for(tmp_path):
    (tmp_path / "s.csv").write_text("sample,by,\n" + "".join(f"{name},group,\n" for name in NAMES))
    study = pd.DataFrame(COUNTS, NAMES, GENES).assign(group=GROUPS).to_csv(index_label="sample")
    assert_is_the_study(read(tmp_path, study, samples=tmp_path / "s.csv", label="group"))


def test_a_sheet_that_does_not_fit_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"names \('a', 'b', 'c' and 3 more\) fit neither"):
        read(tmp_path, WITH_A_SHEET["plain"], SHEET.assign(sample=[*"abcdef"]))
    twice = pd.DataFrame(np.r_[COUNTS, COUNTS].T, GENES, [f"{k} {n}" for k in "AB" for n in NAMES])
    with pytest.raises(ValueError, match="could be any of the columns 'A wt_1', 'B wt_1'"):
        read(tmp_path, twice.to_csv(), SHEET)
    assert_is_the_study(read(tmp_path, twice.to_csv(), SHEET, label="group", ignore="A *"))


def test_samples_that_the_table_or_the_sheet_lacks(tmp_path):
    text = pd.DataFrame(COUNTS, NAMES, GENES).T.assign(ko_2=None, blank=1).to_csv()
    sheet = pd.concat([pd.DataFrame({"day": ["days"]}), SHEET])
    table = read(tmp_path, text, sheet, label="group")
    assert table.row_names == NAMES[:5]
    for said in ("no samples: 'column 1', 'blank'", "without any number: 'ko_2'", "on 2 rows of"):
        assert said in " ".join(table.notes)


def test_a_target_and_a_background_with_features_in_rows(tmp_path):
    frame, paths = pd.DataFrame(COUNTS, NAMES, GENES).T, [tmp_path / name for name in "abs"]
    frame[NAMES[:3]].to_csv(paths[0])
    frame[NAMES[3:]][::-1].to_csv(paths[1])
    SHEET.to_csv(paths[2])
    _, tables = inputs.read(Request(tmp_path, *paths))
    assert_array_equal(np.vstack([each.values for each in tables]), COUNTS)
    assert [group for each in tables for group in each.obs["group"]] == GROUPS


def cells(**more):
    obs = pd.DataFrame({"group": GROUPS, "donor": [7, 8] * 3}, NAMES)
    options = {"X": sparse.csr_matrix(COUNTS), "obs": obs, "var": pd.DataFrame(index=GENES)}
    return anndata.AnnData(**options | more)


def test_a_sheet_adds_columns_to_cells_by_their_names_or_their_donors(tmp_path):
    cells().write_h5ad(path := tmp_path / "t.h5ad")
    SHEET[1:].to_csv(sheet := tmp_path / "s.csv")
    table = read_table(path, samples=sheet, label="day")
    assert (table.labels.tolist(), table.obs["group"].tolist()) == ([0, 1, 0, 1, 0, -1], GROUPS)
    sheet.write_text("Donor;sex\n8;F\n9;F\n7;M\n")
    assert read_table(path, samples=sheet).obs["sex"].tolist() == [*"MF"] * 3


def zipped(data):
    with zipfile.ZipFile(stream := pa.BufferOutputStream(), "w") as archive:
        archive.writestr("t.csv", data)
    return stream.getvalue().to_pybytes()


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": zipped}
PACKERS["zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_text(tmp_path, monkeypatch, suffix):
    (path := tmp_path / f"t.txt.{suffix}").write_bytes(packed := PACKERS[suffix](GEO.encode()))
    assert_is_the_study(read_table(path, label="group"))
    monkeypatch.setattr(memory, "available_bytes", lambda: 23 * len(GEO))
    with pytest.raises(ValueError, match="needs about"):
        read_table(path)
    monkeypatch.undo()
    path.write_bytes(packed[:-30])
    with pytest.raises(ValueError, match="may be damaged"):
        read_table(path)


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1251", "группа"),
        ("cp1250", "długość"),
        ("cp1253", "ομάδα"),
        ("shift_jis", "身長"),
        ("gbk", "体重"),
        ("mac_roman", "Länge für"),
    ],
)
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding, name):
    (path := tmp_path / "t.csv").write_bytes(f"a,{name}\n1,2\n4,3\n".encode(encoding))
    with pytest.raises(ValueError, match="give its --encoding"):
        read_table(path)
    assert read_table(path, encoding=encoding).features == ["a", name]


@pytest.mark.parametrize("name", ["größe", "µg/m³ at 5 °C", "ação", "l’été", "päällä", "€ ±5"])
def test_windows_1252_is_read_with_a_note(tmp_path, name):
    (path := tmp_path / "t.csv").write_bytes(f"a,{name}\n1,2\n4,3\n".encode("cp1252"))
    assert read_table(path).notes == [
        f"Read it as Windows-1252, which gives {name!r} (--encoding)."
    ]


@pytest.mark.parametrize("version", [2, 3])
def test_cell_rangers_h5(tmp_path, version):
    matrix = sparse.csc_array(np.c_[COUNTS, COUNTS[:, : version - 2]].T.astype(np.int32))
    with h5py.File(tmp_path / "t.h5", "w") as file:
        group = file.create_group("matrix" if version == 3 else "GRCh38")
        for name in ("data", "indices", "indptr", "shape"):
            group[name] = getattr(matrix, name)
        group["barcodes"] = np.array([f"AC{at}-{1 + at // 3}" for at in range(6)], "S")
        if version == 3:
            group["features/name"] = np.array([*GENES, "CD3"], "S")
            group["features/feature_type"] = np.array(["Gene Expression"] * 8 + ["Peaks"], "S")
        else:
            group["gene_names"] = np.array(GENES, "S")
    assert_is_the_study(read_table(tmp_path / "t.h5", label="gem_group"), groups=[*"111222"])


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("chr1\t{at}00\t{at}50", "chr1_{at}00_{at}50"),
        ("G{at}\t{at}00\t{at}50\tchr1", "G{at}"),
        ("G{at}\tGene Expression", "G{at}"),
        ("ENSG{at}\tG{at}\tGene Expression\tchr1\t{at}00\t{at}50", "G{at}"),
        ("G{at}", "G{at}"),
    ],
)
def test_the_columns_of_a_10x_feature_file(tmp_path, line, name):
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(COUNTS.T))
    (tmp_path / "barcodes.tsv").write_text("\n".join(["barcode", *NAMES]))
    (tmp_path / "features.tsv").write_text("\n".join(line.format(at=at) for at in range(8)))
    table = read_table(tmp_path)
    assert (table.features, table.row_names) == ([name.format(at=at) for at in range(8)], NAMES)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [sparse.csr_matrix, np.asarray])
def test_zarr_and_cellxgenes_symbols(tmp_path, kind):
    symbols = pd.Categorical([*GENES[:7], None])
    var = pd.DataFrame({"feature_name": symbols}, [f"ENSG{at}" for at in range(8)])
    cells(X=kind(COUNTS), var=var).write_zarr(tmp_path / "t.zarr")
    table = read_table(tmp_path / "t.zarr", label="group")
    assert_is_the_study(table, [*GENES[:7], "ENSG7"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_zarr_store_is_never_unpickled(tmp_path):
    cells().write_zarr(store := tmp_path / "t.zarr")
    for consolidated in store.glob(".zmetadata"):
        consolidated.unlink()
    array = store / "obs" / "donor"
    if not (array / ".zarray").exists():
        pytest.skip("zarr's third format has no pickle codec")
    about = json.loads((array / ".zarray").read_text()) | {"compressor": {"id": "pickle"}}
    (array / ".zarray").write_text(json.dumps(about))
    (array / "0").write_bytes(pickle.dumps(np.arange(6)))
    with pytest.raises(ValueError, match=r"cannot be read.*pickle"):
        read_table(store)


def test_an_h5ad_file_without_a_matrix_says_so(tmp_path):
    cells(X=None).write_h5ad(tmp_path / "t.h5ad")
    with pytest.raises(ValueError, match="it holds no matrix"):
        read_table(tmp_path / "t.h5ad")


@pytest.mark.parametrize("name", ["t.h5ad", "matrix.mtx"])
def test_what_must_be_loaded_whole_is_refused_before_that(tmp_path, monkeypatch, name):
    cells(X=sparse.csc_matrix(COUNTS)).write_h5ad(tmp_path / "t.h5ad")
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(COUNTS.T))
    (tmp_path / "genes.tsv").write_text("\n".join(GENES))
    (tmp_path / "barcodes.tsv").write_text("\n".join(NAMES))
    monkeypatch.setattr(memory, "available_bytes", lambda: 500)
    with pytest.raises(ValueError, match=r"needs about .* read in pieces"):
        read_table(tmp_path / name)


def test_rows_are_chosen_from_a_matrix_that_stays_on_disk(tmp_path, monkeypatch):
    obs = pd.DataFrame({"group": [*"abc"] * 400}, map(str, range(1200)))
    anndata.AnnData(sparse.csr_matrix(np.ones((1200, 800))), obs).write_h5ad(tmp_path / "t.h5ad")
    monkeypatch.setattr(matrices, "_ENTRIES_AT_ONCE", 20_000)
    conditions = {"where": [("group", "a")], "background_where": [("group", "b")]}
    tracemalloc.start()
    _, tables = inputs.read(Request(tmp_path, tmp_path / "t.h5ad", **conditions))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [each.values.nnz for each in tables] == [320_000] * 2
    assert peak < tables[0].values.data.nbytes


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--background-where group=wt --components 20000", "can vary in only 2 directions"),
        ("--cluster kmeans --clusters 1001", "--clusters can be at most 1,000"),
    ],
)
def test_too_many_components_or_clusters(tmp_path, capsys, flags, cause):
    cells().write_h5ad(path := tmp_path / "t.h5ad")
    assert main(["contrast", str(path), *flags.split(), "--out", str(tmp_path / "out")]) == 1
    assert cause in capsys.readouterr().err
