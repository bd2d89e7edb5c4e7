"""Runs the snippets of the README, the manual and the docstrings.

- A page's ``python`` and ``pycon`` blocks run in order, with shared names, in an empty folder. A
  ``text`` block right after a ``python`` block is what that prints, where ``...`` is anything.
- The commands of a ``console`` block run too, and must print what it shows.
- An ``sh`` block needs the reader's data or hours, so only its flags and paths are checked.
- What a snippet takes for granted, such as the reader's ``images``, is made by ``given/NAME.py``.
  NAME is that of the page, or of the docstring's package or module below ``fcl_ext``.
"""

import doctest
import re
import runpy
import shlex
from importlib import import_module
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest
import torch

import fcl_ext
from fcl_ext import cli

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
FENCE = re.compile(r"^( *)```(?P<language>\w*)\n(?P<code>.*?)^\1```\n\s*", re.M | re.S)


def blocks(page, *languages):
    """Each one's language, its code at its own line numbers, and the output shown after it."""
    text = page.read_text("utf-8")
    for block, after in pairwise([*FENCE.finditer(text), None]):
        if block["language"] in languages:
            shown = after and after.start() == block.end() and after["language"] == "text"
            code = re.sub(f"(?m)^{block[1]}", "", block["code"])
            lines_before = "\n" * text.count("\n", 0, block.start("code"))
            yield block["language"], lines_before + code, after["code"] if shown else None


def pages_with(*languages):
    pages = [page for page in PAGES if any(blocks(page, *languages))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def modules_with_examples():
    for path in sorted(Path(fcl_ext.__file__).parent.rglob("*.py")):
        if ">>> " in path.read_text("utf-8"):
            parts = path.relative_to(Path(fcl_ext.__file__).parent).with_suffix("").parts
            yield ".".join(parts).removesuffix(".__init__")


def given(name):
    path = Path(__file__).parent / "given" / f"{name}.py"
    return runpy.run_path(str(path)) if path.exists() else {}


class Checker(doctest.OutputChecker):
    def check_output(self, shown, printed, flags=LOOSELY):
        """A snippet that shows no output may print anything."""
        return not shown or super().check_output(shown, printed, flags)


def run_examples(text, names, place):
    test = doctest.DocTestParser().get_doctest(text, {}, place, place, 0)
    test.globs, failures = names, []
    doctest.DocTestRunner(Checker(), False, LOOSELY).run(
        test, out=failures.append, clear_globs=False
    )
    assert not failures, "".join(failures)


def assert_printed(capsys, shown):
    printed = capsys.readouterr().out
    assert Checker().check_output(shown, printed), printed


@pytest.fixture(autouse=True)
def _a_readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "photos").mkdir()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # As torchrun would for one process, on a free port.
    launch = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    for name, value in launch.items():
        monkeypatch.setenv(name, value)
    yield
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@pages_with("python", "pycon")
def test_python(page, capsys):
    names = given(page.stem) | {"__name__": "__main__"}
    for language, code, shown in blocks(page, "python", "pycon"):
        if language == "pycon":
            run_examples(code, names, str(page))
        else:
            exec(compile(code, page, "exec"), names)
        assert_printed(capsys, shown)


@pages_with("console")
def test_commands_print_what_is_shown(page, capsys):
    for _, code, _ in blocks(page, "console"):
        given(page.stem)
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", code):
            program, *arguments = shlex.split(command, comments=True)
            assert (program, cli.main(arguments)) == ("fcl", 0)
            assert_printed(capsys, shown)


@pages_with("sh")
def test_commands_name_real_flags_and_files(page):
    for _, code, _ in blocks(page, "sh"):
        for command in re.split(r"\n|&&", code.replace("\\\n", "")):
            words = shlex.split(command, comments=True)
            for word in words:
                assert not re.match(r"(benchmarks|examples|tests|\.ci)/", word) or any(
                    ROOT.glob(word)
                ), word
            for module in re.findall(r"-m (benchmarks\S*)", command):
                assert find_spec(module), module
            for program in {"fcl", "fcl_ext"} & set(words):
                cli._parser().parse_args(words[words.index(program) + 1 :])


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_docstrings(name):
    module = import_module(f"fcl_ext.{name}")
    source = Path(module.__file__).read_text("utf-8")
    names = {"torch": torch, "fcl_ext": fcl_ext} | vars(module) | given(name.partition(".")[0])
    for docstring in re.findall(r'(?s)"""(.*?)"""', source):
        run_examples(docstring, dict(names), module.__file__)
