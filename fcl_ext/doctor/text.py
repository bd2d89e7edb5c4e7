"""The report's sections as lines for a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from fcl_ext.doctor.agreement import Check
from fcl_ext.doctor.speed import Timing

_BACKENDS = ("native", "torch")
# One failed kernel on a GPU fails every call after it.
_MOST_PROBLEMS = 20


def machine(facts: Mapping[str, str], backends: Sequence[str]) -> Iterator[str]:
    yield from (f"{name:<11}{fact}" for name, fact in facts.items())
    yield from ("", *backends)


def checks(results: Sequence[Check]) -> Iterator[str]:
    yield ""
    yield _line("Relative error in float32, value / gradient", _BACKENDS, 17)
    for operator in dict.fromkeys(check.operator for check in results):
        own = [check for check in results if check.operator == operator]
        cells = (_errors([check for check in own if check.backend == name]) for name in _BACKENDS)
        yield _line(operator, cells, 17)
    yield ""
    failed = [check for check in results if check.problem]
    for check in failed[:_MOST_PROBLEMS]:
        yield f"! {check.operator}; {check.size}; {check.dtype}; {check.backend}: {check.problem}"
    if len(failed) > _MOST_PROBLEMS:
        yield f"! and {len(failed) - _MOST_PROBLEMS} more, which --json lists"
    if not failed:
        dtypes = dict.fromkeys(check.dtype for check in results)
        yield f"All {len(results)} checks agree with the definitions: {', '.join(dtypes)}."


def timing_header() -> Iterator[str]:
    yield ""
    yield _line("Milliseconds, forward and backward", [*_BACKENDS, "plain", "speed-up"], 10)


def timing(result: Timing) -> Iterator[str]:
    seconds = result.seconds
    cells = [f"{1e3 * seconds[n]:.2f}" if n in seconds else "-" for n in (*_BACKENDS, "plain")]
    ours = seconds.get("native", seconds["torch"])
    speed_up = f"{seconds['plain'] / ours:.1f}×" if "plain" in seconds else "-"
    yield _line(f"{result.objective}, {result.size}", [*cells, speed_up], 10)


def _line(name: str, cells: Iterable[str], width: int) -> str:
    return f"{name:<44}" + "".join(f"{cell:>{width}}" for cell in cells)


def _errors(results: Sequence[Check]) -> str:
    if any(check.problem for check in results):
        return "FAILED"
    singles = [check for check in results if check.dtype == "float32"]
    values = [check.value_error for check in singles if check.value_error is not None]
    gradients = [check.gradient_error for check in singles if check.gradient_error is not None]
    return " / ".join(f"{max(errors):.0e}" for errors in (values, gradients) if errors) or "-"
