"""Loading the native library, in fresh interpreters."""

import shutil
from pathlib import Path

import pytest
from forked import python

import fcl_ext
from fcl_ext.ops.library import usable_isas

PACKAGE = Path(fcl_ext.__file__).parent


def test_importing_brings_nothing_heavy():
    result = python("-c", "import sys, fcl_ext; print(*sys.modules)")
    assert "fcl_ext.loss" in result.stdout.split()
    heavy = {"sklearn", "scipy", "torchvision", "matplotlib", "pandas", "lightly", "torch._dynamo"}
    assert not heavy & set(result.stdout.split())


def test_a_missing_library_is_an_error(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "fcl_ext", ignore=shutil.ignore_patterns("libfcl*"))
    result = python("-c", "import fcl_ext", cwd=tmp_path)
    assert "ImportError: fcl_ext has no native library" in result.stderr


def test_an_unknown_instruction_set_is_an_error():
    assert "but is 'mmx'" in python("-c", "import fcl_ext", FCL_EXT_ISA="mmx").stderr


def test_an_unknown_back_end_is_an_error():
    assert "but is 'jax'" in python("-c", "import fcl_ext", FCL_EXT_BACKEND="jax").stderr


def test_compiled_code_is_not_reused_across_back_ends_or_versions(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "fcl_ext")
    with (tmp_path / "fcl_ext" / "ops" / "arguments.py").open("a") as source:
        source.write("# Another version.\n")
    show = "from torch.compiler import config as c; c.cache_key_tag = 'mine'; import fcl_ext; "
    show += "print(c.cache_key_tag)"
    cases = [(PACKAGE.parent, ""), (PACKAGE.parent, "torch"), (tmp_path, "")]
    tags = {python("-c", show, cwd=folder, FCL_EXT_BACKEND=name).stdout for folder, name in cases}
    assert len(tags) == len(cases)
    assert all(tag.startswith("mine[fcl-ext ") for tag in tags)


@pytest.mark.parametrize("isa", ["portable", "avx2"])
def test_slower_instruction_sets_pass_the_numerical_tests(isa):
    if isa == fcl_ext.build_info()["isa"] or isa not in usable_isas():
        pytest.skip(f"{isa} is in use already, or cannot be")
    stems = (
        "batches",
        "fisher_loss",
        "generalized_eigh",
        "scatter",
        "degenerate_embeddings",
        "views_and_labels",
    )
    files = [Path(__file__).parent / "ops" / f"test_{stem}.py" for stem in stems]
    # Left out: what tests Python, and objectives whose passes over many rows are logdet's.
    chosen = "not (three_times or vmap or (too_many_to_copy and (trace or pillai)))"
    result = python(
        "-m", "pytest", "-qp", "no:cacheprovider", *files, "-k", chosen, FCL_EXT_ISA=isa
    )
    assert result.returncode == 0, result.stdout
