"""Errors say what was received, and the released signatures never change."""

import re

import pytest
import torch

fcl = torch.ops.fcl
Z = torch.zeros(4, 3)
LABELS = torch.arange(4)


@pytest.mark.parametrize(
    ("operator", "arguments", "options", "error", "received"),
    [
        (fcl.fisher_loss, (Z, Z[:3]), {}, ValueError, "[4, 3] and [3, 3]"),
        (fcl.fisher_loss, (Z[0], Z[0]), {}, ValueError, "[3]"),
        (fcl.fisher_loss, (Z[:1], Z[:1]), {}, ValueError, "[1, 3]"),
        (fcl.fisher_loss, (Z[:, :0], Z[:, :0]), {}, ValueError, "[4, 0]"),
        (fcl.fisher_loss, (Z, Z.double()), {}, TypeError, "torch.float32 and torch.float64"),
        (fcl.fisher_loss, (Z.long(), Z.long()), {}, TypeError, "torch.int64"),
        (fcl.fisher_loss, (Z.cfloat(), Z.cfloat()), {}, TypeError, "torch.complex64"),
        (fcl.fisher_loss, (Z, Z.to_sparse()), {}, TypeError, "torch.sparse_coo"),
        (fcl.fisher_loss, (Z, Z.to("meta")), {}, ValueError, "cpu and meta"),
        (fcl.fisher_loss, (Z, Z), {"reg": -0.5}, ValueError, "-0.5"),
        (fcl.fisher_loss, (Z, Z), {"reg": float("nan")}, ValueError, "nan"),
        (fcl.fisher_loss, (Z, Z), {"margin": 0.0}, ValueError, "0.0"),
        (fcl.fisher_loss, (Z, Z), {"objective": "wilks"}, ValueError, "'wilks'"),
        (fcl.fisher_spectrum, (Z, Z), {"reg": float("inf")}, ValueError, "inf"),
        (fcl.scatter, (Z, Z.T), {}, ValueError, "[4, 3] and [3, 4]"),
        (fcl.class_scatter, (Z, LABELS[:3]), {}, ValueError, "[3]"),
        (fcl.class_scatter, (Z, LABELS.float()), {}, TypeError, "torch.float32"),
        (fcl.class_scatter, (Z, LABELS, -1), {}, ValueError, "-1"),
        (fcl.generalized_eigh, (Z, Z), {}, ValueError, "[4, 3]"),
        (fcl.generalized_eigh, (Z[:3], Z[:2, :2]), {}, ValueError, "[3, 3] and [2, 2]"),
        (fcl.generalized_eigh, (Z[:3], Z[:3], -1.0), {}, ValueError, "-1.0"),
    ],
)
def test_errors_say_what_was_received(operator, arguments, options, error, received):
    with pytest.raises(error, match=re.escape(f"but got {received}")):
        operator(*arguments, **options)


@pytest.mark.parametrize(
    ("operator", "names", "defaults"),
    [
        (
            fcl.fisher_loss,
            "z1 z2 reg margin objective normalize average",
            [1e-2, 10.0, "logdet", True, True],
        ),
        (fcl.fisher_spectrum, "z1 z2 reg normalize", [1e-2, True]),
        (fcl.scatter, "z1 z2", []),
        (fcl.class_scatter, "z labels num_classes", [None]),
        (fcl.generalized_eigh, "a b reg", [0.0]),
    ],
)
def test_released_signatures(operator, names, defaults):
    arguments = operator.default._schema.arguments
    assert [argument.name for argument in arguments] == names.split()
    assert [argument.default_value for argument in arguments[2:]] == defaults
