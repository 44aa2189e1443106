"""How a long job tells its caller where it is."""

import warnings
from collections.abc import Callable


class Watcher:
    """Hears nothing. The command line has a subclass that prints."""

    def note(self, text: str) -> None:
        pass

    def epoch(self, number: int, scores: dict[str, float]) -> None:
        """An epoch of `vit.train` has ended. The first is number 1, and `scores` is its entry in the history."""

    def stage(self, description: str, total: int) -> Callable[..., None]:
        """A new piece of work begins. Call the result with how much more of it is done (1 by default)."""
        return lambda count=1: None


class Warner(Watcher):
    """For a job whose notes must not go unseen."""

    def note(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)
