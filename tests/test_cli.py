"""What a command says when it cannot start."""

import pytest

from fcl_ext.cli import main
from fcl_ext.commands import contrast


def fail_with(monkeypatch, error):
    def run(args):
        raise error

    monkeypatch.setattr(contrast, "run", run)
    return main(["contrast"])


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (ModuleNotFoundError("No module named 'jinja2'"), "pip install '.[all]'"),
        (RuntimeError("operator torchvision::nms does not exist"), "torchvision as a pair"),
    ],
)
def test_a_faulty_environment_gets_advice(monkeypatch, capsys, error, advice):
    assert fail_with(monkeypatch, error) == 1
    assert advice in capsys.readouterr().err


def test_a_fault_of_the_program_keeps_its_traceback(monkeypatch):
    with pytest.raises(RuntimeError, match="a fault"):
        fail_with(monkeypatch, RuntimeError("a fault"))


@pytest.mark.parametrize("command", ["evaluate", "embed"])
def test_a_place_that_cannot_be_written_is_refused_before_the_work(tmp_path, capsys, command):
    (tmp_path / "file").touch()
    assert main([command, "no-such-run", "--out", str(tmp_path / "file" / "z.csv")]) == 1
    assert "file is a file, not a folder" in capsys.readouterr().err
