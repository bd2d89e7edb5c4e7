"""Imports point one way, and a product uses another through its public names alone."""

import ast
from pathlib import Path

import fcl_ext

ROOT = Path(fcl_ext.__file__).parent
LAYERS = ["commands", "training", "diagnosis", "_images", "shortcuts", "_pixels"]


def imports():
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("fcl_ext."):
                yield path.relative_to(ROOT).parts[0], node.module.split(".")[1:]


def test_imports():
    found = [(user, used) for user, used in imports() if user != used[0]]
    assert {user for user, used in found if used[0] == "training"} == {"commands"}
    for user, used in found:
        if user in LAYERS and used[0] in LAYERS:
            assert LAYERS.index(user) < LAYERS.index(used[0]), (user, used)
        if user in LAYERS[1:] and used[0] in ("diagnosis", "shortcuts", "contrast"):
            assert len(used) == 1, (user, used)
