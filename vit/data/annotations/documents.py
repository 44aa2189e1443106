"""What a file of annotations says, whatever its format."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from vit.data.annotations.shapes import Polygon, Shape, Size


class Object(NamedTuple):
    """An object in several pieces is listed once for each."""

    category: str
    shape: Shape
    is_outlined: bool = True  # Otherwise the shape is only a box around the object.


@dataclass
class Entry:
    """One image, as the file describes it."""

    name: PurePosixPath
    size: Size | None  # if the file declares one
    objects: list[Object] = field(default_factory=list)
    is_embedded: bool = False  # whether the image itself is inside the file


@dataclass(eq=False)
class Document:
    path: Path
    entries: list[Entry] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)  # the shapes that have no area, by kind
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def reading(self, part: str) -> Iterator[None]:
        """If this part of the file is not as the format says, that is noted, and the rest is still read."""
        try:
            yield
        except KeyError as error:
            self.problems.append(f"{self.path}: {part}: it has no {error}")
        except (TypeError, AttributeError, IndexError, OverflowError):
            self.problems.append(f"{self.path}: {part}: one of its values is of the wrong kind")
        except ValueError as error:
            self.problems.append(f"{self.path}: {part}: {error}")

    def polygon(self, coordinates: Any) -> Polygon | None:
        """None, and counted, if it has no inside."""
        corners = as_points(coordinates)
        if len(corners) >= 3:
            return Polygon(corners)
        self.dropped["polygons of fewer than three points"] += 1
        return None


def parse_json(path: Path) -> Any:
    content = path.read_bytes()
    try:
        return json.loads(content)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not in UTF-8: save it again in that encoding") from None
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{path} is damaged: its JSON breaks at line {error.lineno}, column {error.colno}"
        ) from None
    except (ValueError, RecursionError):
        raise ValueError(f"{path} is damaged: it cannot be read as JSON") from None


def read_json(path: Path) -> dict[str, Any]:
    found = parse_json(path)
    if not isinstance(found, dict):
        raise ValueError(f"{path} is neither a COCO nor a LabelMe file")
    return found


def as_points(coordinates: Any) -> np.ndarray:
    """(count, 2), from x, y, x, y… or from pairs."""
    try:
        numbers = np.array(coordinates, dtype=float)
        if numbers.ndim < 2 or numbers.shape[-1] in (0, 2):
            return numbers.reshape(-1, 2)
    except ValueError:
        pass
    raise ValueError("its coordinates are not pairs of numbers")


def as_name(text: str) -> PurePosixPath:
    return PurePosixPath(text.replace("\\", "/"))  # Windows writes backslashes.


def as_size(height: Any, width: Any) -> Size | None:
    """Some tools write null, 0 or -1 for a size that they do not know."""
    size = round(float(height or 0)), round(float(width or 0))
    return size if min(size) > 0 else None


def as_category(label: Any) -> str:
    if label is None or not str(label).strip():
        raise ValueError("its class has no name")
    return str(label)
