"""XYZ files: a row of numbers for each point, as scanners, scripts and spreadsheets write them.

NumPy reads the numbers. trimesh would take no header or comment, and would hold each number as a string.
"""

import io
import re
from itertools import islice

import numpy as np

COMMENT = re.compile(rb"(?:#|//|%).*")
# It need not be a good number. A bad one is then refused, and its row is not passed over as a header.
NUMBERLIKE = re.compile(rb"(?i)[^a-z]*\d[^a-z]*(?:e[-+]?\d+)?|[-+]?(?:nan|inf)")
NUMBERED_COLUMNS = re.compile(rb"0,1,2(?:,\d)*\n(?=.*\.)")  # pandas' header, above decimals
LONGEST_ROW = 1000
MOST_HEADER_ROWS = 1000


def read_columns(text: bytes) -> np.ndarray:
    """(n, 3): the columns that a header calls x, y and z, or else the first three."""
    start = _end_of_header(text)
    header, body = text[:start], COMMENT.sub(b"", text[start:]).replace(b'"', b"")
    separator, body = _with_decimal_points(body)
    first_row = body[: body.find(b"\n") + 1 or None].strip().split(separator)
    columns = _named_columns(header, separator, len(first_row))
    if separator:  # A spreadsheet writes an empty row as separators.
        body = re.sub(rb"(?m)^[ \t%b]*\n" % separator, b"", body + b"\n")
    return read_rows(body, separator, columns)


def read_rows(body: bytes, separator: bytes | None, columns: list[int]) -> np.ndarray:
    delimiter = separator.decode() if separator else None
    try:
        return np.loadtxt(io.BytesIO(body), delimiter=delimiter, usecols=columns, ndmin=2, encoding="latin-1")
    except ValueError as error:
        raise ValueError(f"each row needs numbers for x, y and z ({str(error).rstrip('.')})") from error


def _end_of_header(text: bytes) -> int:
    """The points begin with the first row that has three cells or more, most of which look like numbers."""
    if numbered := NUMBERED_COLUMNS.match(text):
        return numbered.end()
    for line in islice(re.finditer(rb".+", text), MOST_HEADER_ROWS):
        cells = re.split(
            rb"\s*[,;]\s*|\s+", COMMENT.sub(b"", line[0][:LONGEST_ROW]).replace(b'"', b"").strip()
        )
        numbers = sum(bool(NUMBERLIKE.fullmatch(cell)) for cell in cells)
        if len(cells) >= 3 and numbers >= 2 and numbers > sum(map(bool, cells)) / 2:
            return line.start()
    raise ValueError("it has no rows of three or more numbers")


def _with_decimal_points(body: bytes) -> tuple[bytes | None, bytes]:
    """The separator, or None for spaces. Where commas do not separate the numbers, they are decimal commas."""
    row = body[:LONGEST_ROW].split(b"\n")[0]
    if b";" in row:
        return b";", body.replace(b",", b".")
    words = row.split()
    if len(words) >= 3 and not any(word.startswith(b",") or word.endswith(b",") for word in words[:3]):
        return (b"\t" if b"\t" in row.strip() and b" " not in row else None), body.replace(b",", b".")
    return b",", body


def _named_columns(header: bytes, separator: bytes | None, width: int) -> list[int]:
    """A name may have a unit, as "X (mm)" does. A title such as "x y z of part 7" has too many words to count."""
    for line in reversed(header.lower().splitlines()):
        line = re.sub(rb'\(.*?\)|\[.*?\]|^[\s]*[#/%]+|"', b"", line)
        names = [name.strip() for name in line.split(separator)]
        if len(names) == width and {b"x", b"y", b"z"} <= set(names):
            return [names.index(axis) for axis in (b"x", b"y", b"z")]
    return [0, 1, 2]
