"""LabelMe can keep the image inside its JSON file. Training reads images from files, so it is copied out."""

import base64
import hashlib
from pathlib import Path

from vit.data.annotations.documents import read_json
from vit.files import CACHE_VARIABLE, cache_folder, replacing

FOLDER = "labelme-images"


def unpack(document: Path) -> Path:
    """A file in the user's cache. Its folder is named for its contents, so an earlier copy is never stale."""
    cache = cache_folder()
    if cache is None:
        raise ValueError(
            f"it is only inside this file, and {CACHE_VARIABLE} is off, so there is no place to unpack it"
        )
    embedded = read_json(document)["imageData"]  # It is read again, so that only one image is in memory.
    try:
        content = base64.b64decode(embedded)
    except ValueError:
        raise ValueError("its imageData is damaged") from None
    name = document.stem + (".png" if content.startswith(b"\x89PNG") else ".jpg")
    file = cache / FOLDER / hashlib.sha256(content).hexdigest()[:16] / name
    if not file.is_file() or file.read_bytes() != content:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(file) as draft:
            draft.write_bytes(content)
    return file
