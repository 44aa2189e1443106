"""Where a checkpoint's files come from: a folder, or a repository on the Hugging Face hub."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import safe_open

from vit.checkpoints.weights import Weights
from vit.preprocessing import Preprocessing
from vit.units import Units


class CheckpointError(ValueError):
    """A checkpoint that cannot be loaded. The message names it and the cause."""


class DownloadError(CheckpointError):
    """The hub did not deliver a file, and it is not in the local cache."""


class Description(NamedTuple):
    """What a checkpoint's JSON says, in our terms. It is known before any weights are fetched."""

    config: Any
    labels: list[str]
    preprocessing: Preprocessing
    read_weights: Callable[[], Weights]  # under our names
    task: str | None = None  # None for that of the model's class
    units: Units | None = None


class Source:
    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.name = os.fspath(name)
        folder = Path(name).expanduser()
        self.folder = folder if folder.is_dir() else None
        if folder.is_file():
            raise ValueError("this is a file: give the folder that holds config.json")
        # Something that is plainly a path is never sent to the hub.
        looks_like_repository = isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)
        if not self.folder and re.fullmatch(r"[a-z]\w+\.[\w-]+", self.name):
            raise ValueError(f"no such folder. If you mean timm's checkpoint, give timm/{self.name}")
        if not self.folder and not looks_like_repository:
            raise ValueError("no such folder, and not a hub name such as google/vit-base-patch16-224")

    def find(self, filename: str) -> Path | None:
        """The file on this machine, downloaded if need be, or None if the checkpoint has no such file."""
        if Path(filename).name != filename:
            raise ValueError(f"it points to {filename!r}, which is outside the checkpoint")
        if self.folder:
            return self.folder / filename if (self.folder / filename).is_file() else None
        return self._download(filename)

    def knows_of(self, filename: str) -> bool:
        """Whether `find` can give this file, or say that there is none, without the network."""
        if self.folder:
            return True
        import huggingface_hub as hub

        return hub.try_to_load_from_cache(self.name, filename) is not None

    def _download(self, filename: str) -> Path | None:
        import huggingface_hub as hub  # slow to import, and folders do not need it

        # Asking the cache first means that a model used once loads without the network.
        cached = hub.try_to_load_from_cache(self.name, filename)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        try:
            # Offline this fails at once, where a download retries for 20 s. Every checkpoint has this file.
            hub.get_hf_file_metadata(hub.hf_hub_url(self.name, "config.json"))
            return Path(hub.hf_hub_download(self.name, filename))
        except hub.errors.RemoteEntryNotFoundError:
            return None
        except hub.errors.RepositoryNotFoundError as error:
            raise DownloadError("no such folder, and no such public model on the hub") from error
        except Exception as error:  # the HTTP client's own errors share no base class with the hub's
            raise DownloadError("not a folder, not in the cache, and the hub did not deliver it") from error

    def json(self, filename: str) -> dict[str, Any] | None:
        path = self.find(filename)
        try:
            return json.loads(path.read_bytes()) if path else None
        except ValueError as error:
            raise ValueError(f"{filename} is not valid JSON ({error})") from error

    def weights(
        self, filename: str = "model.safetensors", skip: Callable[[str], bool] = lambda name: False
    ) -> Weights:
        """The tensors whose names `skip` picks are not read, and a shard with no others is not fetched."""
        if path := self.find(filename):
            with safe_open(path, "pt") as file:
                return {name: file.get_tensor(name) for name in file.offset_keys() if not skip(name)}
        if index := self.json(f"{filename}.index.json"):
            shards = sorted({shard for name, shard in index["weight_map"].items() if not skip(name)})
            return {name: tensor for shard in shards for name, tensor in self.weights(shard, skip).items()}
        raise ValueError(f"it has no {filename} (.bin and .pth files are pickles, which are never opened)")
