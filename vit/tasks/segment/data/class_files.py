"""The file that names a data set's classes: a table, a list of names, a label map or JSON."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from vit.data.finding import SUFFIXES as IMAGE_SUFFIXES
from vit.data.names import INVISIBLE, tidy, words_of
from vit.files import contents

STEMS = {"classes", "classdict", "classnames", "classmap", "labelmap", "labelcolors", "idlabel", "labels"}
SUFFIXES = {".csv", ".tsv", ".txt", ".json"}
# What a heading may be called, without its spaces, punctuation and the words "class" and "label".
HEADINGS = {
    "name": ("name", "names", "title", "", "category", "readable"),
    "number": (
        "value",
        "pixelvalue",
        "pixel",
        "grey",
        "gray",
        "greylevel",
        "graylevel",
        "index",
        "id",
        "idx",
    ),
    "colour": ("color", "colour", "hex", "rgb", "colorrgb", "colourrgb", "hexcolor", "colorhex", "rgbvalues"),
    "red": ("r", "red"),
    "green": ("g", "green"),
    "blue": ("b", "blue"),
}
HEX = re.compile(r"(?:#|0x)([0-9a-f]{6})(?:[0-9a-f]{2})?\b", re.IGNORECASE)
LEVEL = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?")


class Entry(NamedTuple):
    name: str
    number: int | None = None
    colour: int | None = None  # 0xRRGGBB

    @property
    def is_bare(self) -> bool:
        return self.number is None and self.colour is None


def find_class_files(folders: Iterable[Path]) -> list[Path]:
    """Those in the first of the folders that has any."""
    for folder in folders:
        named = {
            path: "".join(words_of(path.stem)) for path in contents(folder) if path.suffix.lower() in SUFFIXES
        }
        # labels.csv and labels.json more often hold a row for each image.
        found = [path for path, stem in named.items() if stem in STEMS - {"labels"}]
        found = found or [
            path for path in named if path.name.lower() == "labels.txt" and not _lists_images(path)
        ]
        if found:
            return found
    return []


def _lists_images(path: Path) -> bool:
    suffixes = re.findall(r"\.\w+", path.read_text(encoding="utf-8", errors="replace").lower())
    return not IMAGE_SUFFIXES.isdisjoint(suffixes)


def read_class_file(path: Path) -> list[Entry]:
    try:
        text = INVISIBLE.sub("", path.read_text(encoding="utf-8-sig"))
        entries = _from_json(json.loads(text)) if path.suffix.lower() == ".json" else _from_lines(text)
        if not entries:
            raise ValueError("it lists no classes")
        if len({(entry.number is None, entry.colour is None) for entry in entries}) > 1:
            odd = min(entries, key=lambda entry: (entry.number is not None) + (entry.colour is not None))
            raise ValueError(f"{odd.name!r} lacks the value or the colour that the other classes have")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (ValueError, csv.Error) as error:
        raise ValueError(
            f"{path}: {error}. Give each class a line, under a header such as name,value or name,r,g,b"
        ) from error
    return entries


def _from_lines(text: str) -> list[Entry]:
    lines = [line for line in text.splitlines() if line.strip(' \t,;|"') and not re.match(r"sep=.$", line)]
    for start, line in enumerate(lines):  # A title may stand above the header.
        for separator in ",;\t| ":
            header = _cells(line, separator)
            if {"name"} < set(map(_heading, filter(None, header))) - {None}:
                rows = [_cells(row, separator) for row in lines[start + 1 :] if not _is_comment(row)]
                return [_from_row(header, row) for row in rows if row != header]
    lines = [line for line in lines if not _is_comment(line)]
    if lines and words_of(lines[0]) and _heading(lines[0]) == "name" and not re.search(r"\d", lines[0]):
        lines = lines[1:]
    entries = [_from_line(line) for line in lines]
    # In a bare list, "grade 2" is a name. Another line with no number shows that, or another grade does.
    has_bare_name = any(entry.number is None for entry in entries)
    has_repeats = len({entry.name for entry in entries}) < len(entries)
    tails = [tidy(line).removeprefix(entry.name) for line, entry in zip(lines, entries)]
    if (has_bare_name or has_repeats) and all(re.fullmatch(r"( \d+)?", tail) for tail in tails):
        return [Entry(tidy(line)) for line in lines]
    return entries


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not HEX.match(line.lstrip())


def _cells(line: str, separator: str) -> list[str]:
    return [tidy(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _heading(text: str) -> str | None:
    words = words_of(text)
    key = re.sub("^(?:class(?:es)?|labels?)", "", "".join(words))
    return next((field for field, keys in HEADINGS.items() if words and key in keys), None)


def _from_row(header: list[str], row: list[str]) -> Entry:
    if any(row[len(header) :]):  # as with an unquoted (255, 0, 0)
        return _from_line(",".join(row))
    return _from_fields(dict(zip(header, row)))


def _from_fields(record: dict[str, Any]) -> Entry:
    fields: dict[str | None, str] = {}
    # Beside an id, the value is what the masks hold. Beside a name, a class or a label is a number.
    for heading in sorted(record, key=lambda heading: not {"name", "value"} & set(words_of(heading))):
        field, cell = _heading(heading), tidy(str(record[heading]))
        if field == "name" and "name" in fields and cell.isdecimal():
            field = "number"
        if cell and record[heading] is not None:
            fields.setdefault(field, cell)
    if "name" not in fields:
        raise ValueError(f"a class has no name: {', '.join(map(str, record.values()))}")
    levels = [fields.get(channel, "") for channel in ("red", "green", "blue")]
    if wrong := [level for level in levels if level and not LEVEL.fullmatch(level)]:
        raise ValueError(f"{fields['name']!r} has {wrong[0]!r} for a level from 0 to 255")
    colour = fields.get("colour") or " ".join(levels)
    if "number" in fields and not colour.strip():
        return _with_value(fields["name"], fields["number"])
    number = _number(fields["number"]) if "number" in fields else None
    return Entry(fields["name"], number, _colour(colour) if colour.strip() else None)


def _from_line(line: str) -> Entry:
    """Such as "road", "1 road", "road: #804080", "128 64 128 road" or "road:128,64,128::"."""
    colour = HEX.search(line)
    parts = [part for part in re.split(r'[\s,;|:="()\[\]]+', HEX.sub("", line)) if part]
    words = [place for place, part in enumerate(parts) if not re.fullmatch(r"-?\d+(\.0*)?", part)]
    if not words:
        raise ValueError(f"a class has no name: {line.strip()}")
    if len(parts) == words[-1] + 1 - words[0] and not colour:
        return Entry(tidy(line.strip(' \t,;|"')))
    name = " ".join(parts[words[0] : words[-1] + 1])
    before, after = parts[: words[0]], parts[words[-1] + 1 :]
    # The name may end in a number of its own, as in "grade 2,255,0,0".
    has_spare_number = len(before + after) in (2, 4) or (colour and not before)
    if after and has_spare_number and re.search(rf"\w {after[0]}\s*([,;|:\t]|$)", line):
        name = f"{name} {after.pop(0)}"
    numbers = before + after
    if colour and len(numbers) < 2:
        return Entry(name, _number(numbers[0]) if numbers else None, int(colour[1], 16))
    if len(numbers) == 4:
        number = numbers.pop(-1 if len(before) == 3 else 0)
        return Entry(name, _number(number), _colour(" ".join(numbers)))
    return _with_value(name, " ".join(numbers))


def _from_json(data: Any) -> list[Entry]:
    if isinstance(data, list):
        return [_from_fields(item) if isinstance(item, dict) else Entry(str(item)) for item in data]
    if not isinstance(data, dict):
        return []
    for key in ("classes", "labels", "categories", "names", "id2label"):
        if isinstance(data.get(key), list | dict):
            return _from_json(data[key])
    entries = []
    for key, value in data.items():
        is_value = key.isdecimal() or HEX.fullmatch(key)
        if isinstance(value, dict):
            entries.append(_from_fields({"id" if is_value else "name": key} | value))
        else:
            entries.append(_with_value(str(value), key) if is_value else _with_value(key, str(value)))
    return entries


def _with_value(name: str, value: str) -> Entry:
    if re.fullmatch(r"-?\d+(\.0*)?", value) and len(value) != 6:
        return Entry(name, number=_number(value))
    if len(LEVEL.findall(value)) < 2 and not HEX.search(f"#{value}"):
        raise ValueError(f"{name!r} has {value!r}, which is neither a whole number nor a colour")
    return Entry(name, colour=_colour(value))


def _number(text: str) -> int:
    """-1 is 255 in a byte."""
    text = tidy(text)
    if text != "-1" and not (text.isdecimal() and int(text) <= 65535):
        raise ValueError(f"{text!r} is not a whole number from 0 to 65,535")
    return 255 if text == "-1" else int(text)


def _colour(text: str) -> int:
    if match := HEX.fullmatch(text) or HEX.fullmatch(f"#{text}"):
        return int(match[1], 16)
    levels = [float(level) for level in LEVEL.findall(text)]
    if len(levels) not in (3, 4) or not all(level.is_integer() and 0 <= level <= 255 for level in levels[:3]):
        raise ValueError(f"{text.strip()!r} is not a colour such as #ff8000 or 255,128,0")
    return int.from_bytes(bytes(int(level) for level in levels[:3]))
