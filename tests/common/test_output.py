"""A command replaces and deletes only what it wrote."""

import os
import shutil
import time
from pathlib import Path

import pytest

from fcl_ext._common.output import RECORD, Output

# Written by 4e3d95a. The pages, the tables and the lists in the JSON files are cut short.
RELEASED = Path(__file__).with_name("released")
NUMBERS = ["contributions.csv", "scores.csv", "summary.json"]
OPTIONAL = ["report.html", "clusters.csv"]


def run(folder, names=NUMBERS, command="contrast", text="ours", **options):
    Output(folder, command, names, obsolete=OPTIONAL, **options).write(dict.fromkeys(names, text))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != RECORD}


def refused(folder, message, names=NUMBERS, command="contrast", **options):
    before = contents(folder)
    with pytest.raises(ValueError, match=message):
        Output(folder, command, names, **options)
    assert contents(folder) == before


def released(command, tmp_path):
    return shutil.copytree(RELEASED / command, tmp_path / "out", copy_function=shutil.copyfile)


def test_a_rerun_replaces_its_files_also_after_a_move(tmp_path):
    run(tmp_path / "first", NUMBERS + OPTIONAL)
    run(moved := shutil.copytree(tmp_path / "first", tmp_path / "moved"), text="again")
    assert contents(moved) == dict.fromkeys(NUMBERS, b"again")


@pytest.mark.parametrize("beside_ours", [False, True])
def test_a_users_file_is_neither_replaced_nor_deleted(beside_ours, tmp_path):
    if beside_ours:
        run(tmp_path)
    (tmp_path / "report.html").write_text("mine")
    refused(tmp_path, "report.html was not written by fcl contrast", NUMBERS + OPTIONAL)
    run(tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_an_edited_file_is_the_users(tmp_path):
    run(tmp_path, NUMBERS + OPTIONAL)
    (tmp_path / "report.html").write_text("Ours")
    for _ in range(2):
        refused(tmp_path, "report.html has changed since", NUMBERS + OPTIONAL)
        run(tmp_path)
        assert contents(tmp_path) == dict.fromkeys(NUMBERS, b"ours") | {"report.html": b"Ours"}


def test_another_commands_results_stay(tmp_path):
    run(tmp_path, ["report.html"], "diagnose")
    refused(tmp_path, "holds the results of fcl diagnose", ["report.html"])
    run(tmp_path)
    run(tmp_path, ["report.html"], "diagnose")
    assert contents(tmp_path).keys() == {*NUMBERS, "report.html"}


def test_an_input_stays_even_if_it_is_ours(tmp_path):
    run(out := tmp_path / "out", NUMBERS + OPTIONAL)
    (tmp_path / "link.csv").symlink_to(out / "scores.csv")
    refused(out, "scores.csv is an input", inputs=[None, tmp_path / "link.csv"])
    run(out, inputs=[out / "clusters.csv"])
    assert contents(out).keys() == {*NUMBERS, "clusters.csv"}


def test_links_folders_and_a_damaged_record_are_refused(tmp_path):
    (tmp_path / "scores.csv").symlink_to("nowhere")
    (tmp_path / "summary.json").mkdir()
    with pytest.raises(ValueError, match=r"scores.csv was not written.*summary.json is a folder"):
        run(tmp_path)
    (tmp_path / RECORD).write_text("[]")
    with pytest.raises(ValueError, match="is damaged"):
        run(tmp_path, ["other.csv"])


def test_a_file_that_appears_during_the_work_stays(tmp_path):
    output = Output(tmp_path, "contrast", NUMBERS)
    (tmp_path / "scores.csv").write_text("mine")
    with pytest.raises(ValueError, match="was not written"):
        output.write(dict.fromkeys(NUMBERS, "ours"))
    assert contents(tmp_path) == {"scores.csv": b"mine"}


@pytest.mark.parametrize("command", ["contrast", "diagnose", "doctor"])
def test_what_a_release_wrote_is_ours_and_no_other_commands(command, tmp_path):
    names = os.listdir(out := released(command, tmp_path))
    for other in {"contrast", "diagnose", "doctor"} - {command}:
        for name in names:
            refused(out, "was not written", [name], other)
    run(out, names, command)
    assert contents(out) == dict.fromkeys(names, b"ours")


def test_a_releases_page_and_clusters_do_not_stay_beside_new_numbers(tmp_path):
    run(out := released("contrast", tmp_path))
    assert contents(out) == dict.fromkeys(NUMBERS, b"ours")
    shutil.copy(RELEASED / "contrast" / "report.html", out)
    refused(out, "was not written", ["report.html"])


@pytest.mark.parametrize("name", NUMBERS + OPTIONAL)
def test_among_a_releases_files_a_foreign_or_edited_one_stays(name, tmp_path):
    out = released("contrast", tmp_path)
    os.utime(out / name, (time.time() + 600,) * 2)
    refused(out, f"{name} was not written", NUMBERS + OPTIONAL)
    (out / name).write_text("row,name\n")
    refused(out, f"{name} was not written", NUMBERS + OPTIONAL)
