"""The emulator finds each fault that planted.cu plants."""

import pytest
import torch
from simt.plugin import Order

# In the order of planted.cu.
FAULTS = {
    "none": "",
    "missing barrier": "in shared memory",
    "divergent barrier": "divergent barrier: thread 0 is at",
    "divergent shuffle": "team.cuh",
    "shared overrun": "access out of bounds in shared memory",
    "output overrun": "access out of bounds in global memory",
    "input overrun": "access out of bounds in global memory",
    "unwritten read": "read of unwritten data in shared memory",
    "unwritten output": "",
    "misaligned": "misaligned access",
    "race of blocks": "race in global memory",
    "default stream": "not on the current stream",
}


def reverse(emulator, fault):
    """The emulator's report, and whether the kernel's result was right."""
    source, result = torch.arange(64.0), torch.arange(64.0).flip(0)
    report = emulator.simt_reverse(source.data_ptr(), result.data_ptr(), list(FAULTS).index(fault))
    return report.decode(), torch.equal(result, source.flip(0))


@pytest.mark.parametrize("order", Order)
@pytest.mark.parametrize("fault", [fault for fault, report in FAULTS.items() if report])
def test_a_fault_is_reported_in_every_order(emulator, machine, fault, order):
    machine.order = order
    assert FAULTS[fault] in reverse(emulator, fault)[0]
    assert reverse(emulator, "none") == ("", True)


def test_a_race_changes_the_result_in_one_order_only(emulator, machine):
    machine.reports_races = False
    machine.order = Order.BACKWARD
    assert reverse(emulator, "missing barrier") == ("", False)
    machine.order = Order.FORWARD
    assert reverse(emulator, "missing barrier") == ("", True)
    machine.reports_races = True
    assert "race in shared memory" in reverse(emulator, "missing barrier")[0]


def test_poison_shows_an_unwritten_output(emulator):
    assert reverse(emulator, "unwritten output") == ("", False)
