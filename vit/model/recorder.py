"""How the model shows its steps: it hands each to a recorder, by name."""

from collections.abc import Callable

from torch import Tensor


class Recorder:
    """Passes every step to `listener`. With no listener it does nothing."""

    def __init__(self, listener: Callable[[str, Tensor], None] | None = None, prefix: str = "") -> None:
        self.listener, self.prefix = listener, prefix
        self.active = listener is not None

    def __call__(self, name: str, step: Tensor) -> Tensor:
        if self.listener is not None:
            self.listener(self.prefix + name, step)
        return step

    def inside(self, part: str) -> "Recorder":
        """The recorder for a part of the model: its "qkv" becomes "blocks.0.attn.qkv"."""
        return Recorder(self.listener, f"{self.prefix}{part}.") if self.active else self


SILENT = Recorder()
