"""`vit.embed`: one vector for each image, such that photos of like things get like vectors."""

import os
from collections.abc import Iterable, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import nn

from vit.checkpoints import load
from vit.checkpoints.media import require_medium
from vit.data.dataset import DataError
from vit.data.decoding import InMemory, Item, NoImage
from vit.data.examples import Batch
from vit.data.inputs import Inputs, Sources, find_inputs
from vit.data.medium import IMAGES
from vit.data.tables.options import TableOptions
from vit.defaults import DEFAULT_BACKBONE
from vit.devices import choose_device
from vit.files import PathLike, destination, is_taken, require_writable
from vit.model import Classifier
from vit.search.embeddings import SUFFIX, Embeddings, is_npz, is_our_npz, write_embeddings
from vit.search.recall import features_of
from vit.speed.acceleration import precision_asked_for, unwrapped
from vit.training.extractor import extracting
from vit.training.feature_key import body_digest, tensors_digest
from vit.training.features import Body
from vit.training.objective import Forward
from vit.training.runner import Runner
from vit.training.watcher import Warner, Watcher

FROM_AN_ITERATOR = 256  # images that are held at once


def embed(
    paths: Sources,
    out: PathLike | None = None,
    *,
    model: PathLike | nn.Module = DEFAULT_BACKBONE,
    images: PathLike | None = None,
    image_column: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    watcher: Watcher | None = None,
) -> Embeddings:
    """`model.features` of each whole photo, in order. With `out`, an .npz, they are also written there.

    `paths` are files, folders and PIL images, or else tables. A bad image is named, and gets no row.
    `model` is a name on the hub, a folder, or a loaded model, which by default stays on its device.
    """
    watcher = watcher or Warner()
    if out is not None and not is_npz(out):
        raise ValueError(f"cannot write {out}: the name must end in {SUFFIX}")
    inputs = images_in(paths, TableOptions(images, image_column), watcher)
    path = None if out is None else destination(out)
    if path:
        named = inputs.images if isinstance(inputs.images, list) else []
        require_writable(path, [str(image) for image in named if is_npz(image)])
        if is_taken(path, is_our_npz):
            raise FileExistsError(f"{path} exists, and vit embed did not write it: choose another name")

    found = Embedder(model, device, precision, watcher).embed(inputs.images)
    if path:
        write_embeddings(path, found)
    return found


def images_in(sources: Sources, table: TableOptions, watcher: Watcher) -> Inputs:
    """`find_inputs`, which here refuses to find nothing, so that no model is fetched in vain."""
    inputs = find_inputs(sources, table, watcher.note)
    if isinstance(inputs.images, list):
        missing = [f"{image}: {image.cause}" for image in inputs.images if isinstance(image, NoImage)]
        if len(missing) == len(inputs.images):
            raise _nothing_to_embed(missing)
    return inputs


def _nothing_to_embed(errors: list[str]) -> ValueError:
    if len(errors) == 1:
        return ValueError(errors[0])
    return DataError("there is no image that can be read", errors)


class Embedder:
    """A loaded model that embeds images."""

    def __init__(self, model: PathLike | nn.Module, device: str, precision: str, watcher: Watcher) -> None:
        self.watcher = watcher
        if isinstance(model, nn.Module):
            self.name = ""
            loaded = unwrapped(model if device == "auto" else model.to(choose_device(device)))
        else:
            chosen = choose_device(device)
            self.name = _lasting_name(model)
            loaded = load(model).to(chosen)
        if not isinstance(loaded, Classifier):
            raise TypeError(f"the model must be one of vit's, with `features`, not a {type(loaded).__name__}")
        loaded = loaded.without_pretraining_parts()
        require_medium(loaded, IMAGES, "comparing photos")

        self.body = Body(loaded, "features")
        self.runner = Runner(self.body, precision_asked_for(model, precision))
        self.preprocessing = view = loaded.preprocessing.uncropped()  # A crop could cut off what matters.
        # It leaves out the classes, the device and the precision: embeddings that differ in those can be compared.
        description = (type(loaded).__name__, body_digest(loaded), view.size, view.mean, view.std)
        in_head = [x for layer in loaded.features_in_head() for x in layer.state_dict().values()]
        self.fingerprint = tensors_digest(in_head, prefix=repr(description))

    def embed(self, images: Iterable[Item]) -> Embeddings:
        is_list = isinstance(images, list)
        found = Embeddings([], np.empty(0), self.name, self.fingerprint)
        parts = []
        for part in [list(images)] if is_list else batched(images, FROM_AN_ITERATOR):
            vectors, errors = self.vectors(part)
            parts.append(np.delete(vectors, list(errors), axis=0) if errors else vectors)
            for place, image in enumerate(part):
                if place in errors:
                    found.errors.append(errors[place])
                    continue
                if isinstance(image, InMemory) and is_list:
                    found.in_memory[len(found.paths)] = image.image
                found.paths.append(str(image))

        if not found.paths:
            raise _nothing_to_embed(found.errors)
        for error in found.errors:
            self.watcher.note(f"Left out {error}")
        found.embeddings = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return found

    def vectors(self, images: Sequence[Item]) -> tuple[np.ndarray, dict[int, str]]:
        """A row for each image, and by their places the errors of those whose row is left empty."""
        errors: dict[int, str] = {}

        def work(forward: Forward) -> Batch:
            errors.clear()  # After an overflow this runs again.
            advance = self.watcher.stage("Embedding", len(images))
            with extracting(forward, self.body, self.preprocessing, self.runner.dtype) as extractor:
                vectors = torch.zeros(len(images), *extractor.shape)
                for place, vector in features_of(images, extractor, errors):
                    vectors[place] = vector
                    advance()
            return {"vectors": vectors}

        return self.runner.run(work)["vectors"].flatten(1).numpy(), errors


def _lasting_name(model: PathLike) -> str:
    """A folder is written so that nothing will take it for a name on the hub once it is gone."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return os.fspath(model)
    return str(folder) if folder.is_absolute() else f"./{folder.as_posix()}"
