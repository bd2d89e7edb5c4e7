"""However the user allows rounding, it is off inside, can be read there, and comes back."""

import threading

import pytest
import torch
from torch import backends

from fcl_ext._common.precision import full_precision

CUBLAS, ONEDNN = backends.cuda.matmul, backends.mkldnn.matmul
GPU = torch.device("cuda")
WAYS = {
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "allow_tf32": lambda: setattr(CUBLAS, "allow_tf32", True),
    "cuBLAS": lambda: setattr(CUBLAS, "fp32_precision", "tf32"),
    "oneDNN": lambda: setattr(ONEDNN, "fp32_precision", "bf16"),
    "everything": lambda: setattr(backends, "fp32_precision", "tf32"),
}


@pytest.fixture(autouse=True)
def _defaults():
    def reset():
        torch.set_float32_matmul_precision("highest")
        backends.fp32_precision = CUBLAS.fp32_precision = ONEDNN.fp32_precision = "none"

    reset()
    yield
    reset()


def readings():
    found = [CUBLAS.fp32_precision, ONEDNN.fp32_precision]
    for read in (lambda: CUBLAS.allow_tf32, torch.get_float32_matmul_precision):
        try:
            found.append(read())
        except RuntimeError:
            found.append("raises")
    return found


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("way", WAYS)
def test_rounding_is_off_inside_and_back_afterwards(way, device):
    WAYS[way]()
    before = readings()
    with full_precision(torch.device(device)):
        assert readings() == ["ieee", "ieee", False, "highest"]
    assert readings() == before


def test_tf32_comes_back_when_the_last_thread_leaves():
    entered, leave = threading.Event(), threading.Event()

    def work():
        with full_precision(GPU):
            entered.set()
            leave.wait()

    WAYS["high"]()
    with full_precision(GPU):
        (other := threading.Thread(target=work)).start()
        entered.wait()
    while_the_other_works = CUBLAS.allow_tf32
    leave.set()
    other.join()
    assert (while_the_other_works, CUBLAS.allow_tf32) == (False, True)


def test_a_wider_setting_is_still_followed_afterwards():
    with backends.flags(fp32_precision="tf32"), full_precision(GPU):
        pass
    assert CUBLAS.fp32_precision == ONEDNN.fp32_precision == "none"
