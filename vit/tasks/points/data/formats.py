"""Reading one file as a `Shape`.

trimesh is given only the geometry, as bytes in memory. So it cannot follow a file to its materials or textures.
"""

import io
import re
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from vit.data.finding import SUFFIXES as IMAGE_SUFFIXES
from vit.files import PathLike
from vit.tasks.points.data.columns import read_columns, read_rows
from vit.tasks.points.data.shape import Shape, shape_of

MOST_BYTES = 256 * 2**20
MOST_POINTS = 5_000_000  # and as many triangles
MOST_COLUMNS = 16  # With more, an array is a picture or a table of features.

Geometry = tuple[np.ndarray, np.ndarray]  # the points, and the triangles as indices of them
NO_TRIANGLES = np.zeros((0, 3), dtype=np.int64)


class CloudError(ValueError):
    """A file that cannot be used as a point cloud. The message names the file and the cause."""


def is_cloud(path: Path) -> bool:
    return path.suffix.lower() in READERS and not path.is_dir()


def read_shape(path: PathLike) -> Shape:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about colours and the like.
            points, triangles = _read(Path(path))
        _check_count(max(len(points), len(triangles)))
        return shape_of(points, triangles)
    except (OSError, ValueError) as error:
        raise CloudError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _read(path: Path) -> Geometry:
    suffix = path.suffix.lower()
    size = path.stat().st_size
    if suffix in IMAGE_SUFFIXES:
        raise ValueError(f"this is an image, and the model takes point clouds ({NAMES})")
    if suffix not in READERS or not path.is_file():
        raise ValueError(f"not a point cloud or a mesh ({NAMES})")
    if not size:
        raise ValueError("it is empty")
    if size > MOST_BYTES:
        raise ValueError(f"too large: the limit is {MOST_BYTES // 2**20} MiB. Thin it out first")
    return READERS[suffix](path)


def _check_count(count: int) -> None:
    if count > MOST_POINTS:
        raise ValueError(f"too large: the limit is {MOST_POINTS:,} points or faces. Thin it out first")


def _npy(path: Path) -> Geometry:
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except Exception as error:  # The header is Python source, whose parser has errors of its own.
        raise ValueError("not a whole NumPy file of numbers (pickled objects are never opened)") from error
    if array.dtype.names and {"x", "y", "z"} <= set(array.dtype.names):
        array = np.stack([array[axis] for axis in "xyz"], axis=-1)
    if array.dtype.kind not in "fiu":
        raise ValueError(f"it holds {array.dtype}, and coordinates must be real numbers")
    if array.ndim == 3 and len(array) == 1:  # a batch of one
        array = array[0]
    if array.ndim == 2 and len(array) == 3:  # Three points are no shape, so these are the three axes.
        array = array.T
    if array.ndim != 2 or not 3 <= array.shape[1] <= MOST_COLUMNS:
        raise ValueError(f"its shape is {array.shape}, and a cloud has a row for each point: (points, 3)")
    return array[:, :3], NO_TRIANGLES


def _xyz(path: Path) -> Geometry:
    return read_columns(_text(path)), NO_TRIANGLES


def _ply(path: Path) -> Geometry:
    parts = re.split(rb"(?im)^end_header[ \t]*\r?\n", path.read_bytes(), maxsplit=1)
    if len(parts) < 2:
        raise ValueError("not a PLY file: it has no end_header")
    header, body = parts
    lines = re.findall(rb"(?m)^[ \t]*((?:format|element|property)\b.*)", header.lower())
    header = b"\n".join([b"ply", *lines, b"end_header\n"])
    header = re.sub(rb"element\s+edge", b"element other", header)  # trimesh would make paths of them.
    counts = [int(count) for count in re.findall(rb"element\s+\S+\s+(\d+)", header)]
    _check_count(max(counts, default=0))
    if re.search(rb"format\s+ascii", header):
        # Text may have more digits than the type that it is said to have, and a survey needs them.
        header = re.sub(rb"property\s+float(32)?\s", b"property double ", header)
        body = _without_blank_lines(body)
        _check_whole(body.count(b"\n"), sum(counts))
        # Points alone are a table of numbers, which NumPy reads several times as fast, in far less memory.
        vertex = re.search(rb"element\s+vertex\s+(\d+)\s+((?:property\s+\w+\s+\w+\s+)+)(?=e)", header)
        if vertex and int(vertex[1]) == sum(counts) == body.count(b"\n") > 0:
            names = vertex[2].split()[2::3]
            if {b"x", b"y", b"z"} <= set(names):
                columns = [names.index(axis) for axis in (b"x", b"y", b"z")]
                return read_rows(body, None, columns), NO_TRIANGLES
    return _through_trimesh("ply", header + body)


def _off(path: Path) -> Geometry:
    """Many of ModelNet's files have no line break after OFF."""
    text = re.sub(rb"#.*", b"", _text(path))
    header = re.match(rb"(?i)\s*(?:(?:ST)?C?N?OFF)?\s*(\d+)[ \t]+(\d+).*", text)
    if not header:
        raise ValueError("not an OFF file: it must begin with OFF and its numbers of points and faces")
    points, faces = map(int, header.groups())
    _check_count(max(points, faces))
    body = _without_blank_lines(text[header.end() :])
    _check_whole(body.count(b"\n"), points + faces)
    return _through_trimesh("off", b"OFF\n%d %d 0\n%b" % (points, faces, body))


def _obj(path: Path) -> Geometry:
    text = _text(path).replace(b"\\\n", b" ")  # A backslash joins two lines.
    points = faces = 0
    kept = io.BytesIO()
    for line in re.finditer(rb"(?m)^[ \t]*([vf])[ \t]+([^#\n]*)", text):
        kind, values = line.groups()
        if kind == b"v":
            points += 1
        else:
            faces += 1
            values = _corners(values, points)
        kept.write(b"%b %b\n" % (kind, values))
    _check_count(max(points, faces))
    return _through_trimesh("obj", kept.getvalue())


def _corners(face: bytes, points_so_far: int) -> bytes:
    """A corner is point/texture/normal. A negative one counts back from its own line, which trimesh overlooks."""
    corners = re.sub(rb"/\S*", b"", face)
    if b"-" in corners:
        corners = re.sub(rb"-\d+", lambda back: b"%d" % max(0, points_so_far + 1 + int(back[0])), corners)
    if b"0" in corners.split():
        raise ValueError("a face has a corner that is not among its points, which are counted from 1")
    return corners


def _through_trimesh(kind: str, contents: bytes) -> Geometry:
    """Its parsers alone are used. A whole `Trimesh` takes longer to make than a small file does to read."""
    from trimesh.exchange import obj, off, ply  # trimesh is slow to import.
    from trimesh.geometry import triangulate_quads

    load = {"ply": ply.load_ply, "off": off.load_off, "obj": obj.load_obj}[kind]
    try:
        loaded = load(io.BytesIO(contents), skip_materials=True, fix_texture=False)
        mesh = next(iter(loaded.get("geometry", {}).values()), loaded)  # Without materials there is one.
        points = np.asarray(mesh.get("vertices", np.zeros((0, 3))), dtype=np.float64)
        faces = mesh.get("faces")
        triangles = NO_TRIANGLES if faces is None else triangulate_quads(faces).reshape(-1, 3)
    except Exception as error:  # The parsers report damage with many types of exception.
        raise ValueError(f"not a readable {kind.upper()} file ({_cause(error)})") from error
    if points.ndim != 2 or points.shape[1] != 3:
        raise ValueError("its points must each have three coordinates")
    return points, triangles


def _cause(error: Exception) -> str:
    if "unexpected length" in str(error):
        return "it is cut short, or is binary and mixes triangles with other faces: save it as ASCII"
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    if isinstance(error, UnboundLocalError):
        return "its faces have no vertex_indices"
    if isinstance(error, IndexError):
        return "a row is too short, or a face has a corner that is not among its points"
    return " ".join(str(error).split())[:100]


def _text(path: Path) -> bytes:
    """With one kind of line break. Names and comments may be in any encoding, so they are not decoded."""
    text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    if b"\0" in text:
        raise ValueError("it is not plain text: save it as ASCII or UTF-8")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _without_blank_lines(text: bytes) -> bytes:
    """Each line that is left ends with a line break."""
    return re.sub(rb"\n\s*\n", b"\n", text + b"\n").lstrip()


def _check_whole(rows: int, promised: int) -> None:
    if rows < promised:
        raise ValueError(f"it is cut short: its header promises {promised:,} rows, and it has {rows:,}")


READERS: dict[str, Callable[[Path], Geometry]] = {
    ".ply": _ply,
    ".off": _off,
    ".obj": _obj,
    ".xyz": _xyz,
    ".npy": _npy,
}
NAMES = ", ".join(suffix[1:].upper() for suffix in READERS)
