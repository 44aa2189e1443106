"""A run's history, for TensorBoard."""

from pathlib import Path
from typing import Any

from vit.extras import import_extra
from vit.training.loop import Epoch

FOLDER = "tensorboard"
SUFFIX = ".vit"  # marks our event files
OUR_FILES = f"events.out.tfevents.*{SUFFIX}"


def has_log(out: Path) -> bool:
    return any((out / FOLDER).glob(OUR_FILES))


class TensorBoardLog:
    """It writes nothing until its first `update`, which replaces any earlier log with the whole history.

    So each epoch is there once, wherever the run was stopped and whenever the logging began.
    """

    def __init__(self, out: Path) -> None:
        import_extra("tensorboard", "a log for TensorBoard")
        self.folder = out / FOLDER
        self.writer: Any = None
        self.epochs_written = 0

    def update(self, history: list[Epoch]) -> None:
        if self.writer is None:
            from torch.utils.tensorboard import SummaryWriter

            for earlier in self.folder.glob(OUR_FILES):
                earlier.unlink()
            # `purge_step` makes a TensorBoard that is open forget what it read from the earlier files.
            self.writer = SummaryWriter(str(self.folder), filename_suffix=SUFFIX, purge_step=0)

        for index in range(self.epochs_written, len(history)):
            for name, value in history[index].items():
                # TensorBoard groups its charts by what comes before a slash: "validation/loss".
                self.writer.add_scalar(name.replace("_", "/", 1), value, global_step=index + 1)
        self.epochs_written = len(history)
        self.writer.flush()

    def close(self) -> None:
        if self.writer is not None:
            self.writer.close()
