"""Every method gets three trials of its main setting, scored on held-out training images."""

from benchmarks.training.cells import Cells, Settings
from fcl_ext.training.config import Config, resolve

PAPER_FCL = "FCL, margin"
DEFAULT_FCL = f"FCL, {Config.objective}"


def _vary(method: str, name: str, *values: float, **fixed: object) -> list[Settings]:
    return [{"method": method, **fixed, name: value} for value in values]


_TEMPERATURES = ("temperature", 0.02, 0.1, 0.5)
_RATES = ("lr", 0.3, 1.0, 3.0)

# A trial's "lr" is a factor on the protocol's rate.
TRIALS = {
    PAPER_FCL: _vary("fcl", "margin", 0.1, 1.0, 10.0, objective="margin"),
    DEFAULT_FCL: _vary("fcl", "reg", 1e-3, 1e-2, 1e-1, objective=Config.objective),
    "SimCLR": _vary("simclr", *_TEMPERATURES),
    "SimSiam": _vary("simsiam", *_RATES),
    "BYOL": _vary("byol", *_RATES),
    "MoCo": _vary("moco", *_TEMPERATURES),
    "DirectCLR": _vary("directclr", *_TEMPERATURES),
    "VICReg": _vary("vicreg", *_RATES),
    "Barlow Twins": _vary("barlow-twins", *_RATES),
    "W-MSE": _vary("w-mse", *_RATES),
}


class Tuner:
    """``shorter`` overrides the settings of trials alone, and the outcomes gather in ``rows``."""

    HEADER = ("tuned on", "method", "setting", "trial 1", "trial 2", "trial 3")

    def __init__(self, cells: Cells, shorter: Settings, score: str = "linear_accuracy") -> None:
        self.cells, self.shorter, self.score = cells, shorter, score
        self._rows: dict[tuple[str, str], list[str]] = {}

    def best(self, name: str, base: Settings, where: str) -> Settings:
        """The settings that make ``base`` a run of the named method at its best."""
        rate = resolve(**base).lr
        trials = [t | {"lr": t["lr"] * rate} if "lr" in t else t for t in TRIALS[name]]
        held_out = base | self.shorter | {"validation": True}
        scores = [self.cells(held_out | trial)[self.score] for trial in trials]
        winner = trials[scores.index(max(scores))]
        varied = list(winner)[-1]
        outcomes = [
            ("**{:g}: {:.3f}**" if trial is winner else "{:g}: {:.3f}").format(trial[varied], score)
            for trial, score in zip(trials, scores, strict=True)
        ]
        self._rows[where, name] = [where, name, varied, *outcomes]
        return winner

    @property
    def rows(self) -> list[list[str]]:
        return list(self._rows.values())
