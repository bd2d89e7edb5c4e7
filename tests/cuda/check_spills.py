"""Fails if a float32 kernel spills registers, given the log of a build with FCL_EXT_WERROR=1."""

import re
import sys
from pathlib import Path

REPORT = re.compile(
    r"Compiling entry function '(?P<name>\w+_kernelIf\w+)' for '(?P<card>\w+)'"
    r".*?(?P<stack>\d+) bytes stack frame, (?P<spilled>\d+) bytes spill stores",
    re.DOTALL,
)

if __name__ == "__main__":
    kernels = list(REPORT.finditer(Path(sys.argv[1]).read_text()))
    if not kernels:
        sys.exit("the log holds no report from ptxas: was the CUDA library compiled afresh?")
    spills = [kernel for kernel in kernels if int(kernel["stack"]) or int(kernel["spilled"])]
    for kernel in spills:
        print("{card}: {stack} bytes of stack, {spilled} spilled: {name}".format_map(kernel))
    cards = ", ".join(sorted({kernel["card"] for kernel in kernels}))
    print(f"{len(spills)} of {len(kernels)} float32 kernels use local memory on {cards}")
    sys.exit(bool(spills))
