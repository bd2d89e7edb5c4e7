"""A run's log for TensorBoard."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from fcl_ext.training.loop import Step


class Board:
    """It reads losses in bulk, where the run waits for the device anyway."""

    def __init__(self, folder: Path, steps_done: int) -> None:
        self.folder, self.written = folder, steps_done
        self.waiting: list[Step] = []
        self.writer: SummaryWriter | None = None

    def add(self, step: Step) -> None:
        self.waiting.append(step)
        if step.record:
            self.flush()

    def flush(self, **groups: Mapping[str, Any]) -> None:
        """Writes the waiting steps, and the numbers of each group at the last step."""
        # TensorBoard then drops what an earlier process logged after its last checkpoint.
        self.writer = self.writer or SummaryWriter(self.folder, purge_step=self.written + 1)
        for loss, rate, record in self.waiting:
            self.written += 1
            self._write("train", {"loss": loss.item(), "learning_rate": rate})
            self._write("monitor", (record and record["monitor"]) or {})
        self.waiting.clear()
        for group, values in groups.items():
            self._write(group, values)
        self.writer.flush()

    def close(self) -> None:
        if self.writer:
            self.writer.close()

    def _write(self, group: str, values: Mapping[str, Any]) -> None:
        assert self.writer
        for name, value in values.items():
            if isinstance(value, float):
                self.writer.add_scalar(f"{group}/{name}", value, self.written)
