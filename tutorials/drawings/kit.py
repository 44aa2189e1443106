"""The shapes and colours that all diagrams share.

A lesson's drawing is 760 wide. x runs to the right and y downwards, and a shape is placed by its top left corner.
It lies on a light card of its own, so it reads the same on a light page and on a dark one.
"""

from collections.abc import Callable, Sequence
from html import escape
from itertools import product
from typing import Literal, NamedTuple

type Point = tuple[float, float]
type Anchor = Literal["start", "middle", "end"]

WIDTH = 760


class Colour(NamedTuple):
    fill: str
    line: str  # dark enough for text, too


# A colour means the same thing in every lesson.
TOKEN = Colour("#dbe9fb", "#2b63ad")
CLASS = Colour("#fdeeb8", "#8a6500")
POSITION = Colour("#fadcec", "#ad3573")
QUERY = Colour("#fcdcd5", "#b93a21")
KEY = Colour("#cff0ee", "#0d7571")
VALUE = Colour("#e6ddf8", "#6544b0")
ATTENTION = Colour("#ffe2c2", "#a85400")
MLP = Colour("#d9f0d0", "#37752a")
GREY = Colour("#eceef1", "#5b6470")
PLAIN = Colour("#ffffff", "#1f2933")
FADED = Colour("#f6f7f8", "#8b939e")

FONTS = "Helvetica, Arial, 'Liberation Sans', 'DejaVu Sans', sans-serif"

# The picture that stands for any photo, on a square of 90.
SCENE = (
    '<g id="scene"><rect width="90" height="90" fill="#a9d6f5"/><circle cx="73" cy="16" r="10" fill="#ffd23f"/>'
    '<path d="M0 66Q45 56 90 68V90H0Z" fill="#6db356"/><rect x="20" y="44" width="38" height="34" fill="#fbf1dc"/>'
    '<path d="M14 45 39 19 64 45Z" fill="#cf4a35"/><rect x="40" y="57" width="11" height="21" fill="#7a4a2b"/>'
    '<rect x="25" y="51" width="10" height="10" fill="#4a86c5"/><rect x="74" y="58" width="4" height="20" '
    'fill="#7a4a2b"/><circle cx="76" cy="51" r="11" fill="#2f7d3c"/></g>'
)


class Box(NamedTuple):
    """Where a shape lies. Arrows start and end on the middles of its sides."""

    x: float
    y: float
    width: float
    height: float

    def at(self, across: float, down: float) -> Point:
        """A point by its shares of the width and the height."""
        return self.x + across * self.width, self.y + down * self.height

    @property
    def left(self) -> Point:
        return self.at(0, 0.5)

    @property
    def right(self) -> Point:
        return self.at(1, 0.5)

    @property
    def top(self) -> Point:
        return self.at(0.5, 0)

    @property
    def bottom(self) -> Point:
        return self.at(0.5, 1)

    @property
    def centre(self) -> Point:
        return self.at(0.5, 0.5)


class Drawing:
    def __init__(self, height: int, description: str, width: int = WIDTH) -> None:
        """The description is for readers who cannot see the drawing."""
        self.width = width
        self.height = height
        self.description = description
        self.elements: list[str] = []

    def add(self, tag: str, content: str = "", **attributes: str | float) -> None:
        """Any SVG element. `stroke_width` is written as `stroke-width`."""
        pairs = (f'{name.replace("_", "-")}="{_written(value)}"' for name, value in attributes.items())
        self.elements.append(f"<{tag} {' '.join(pairs)}>{content}</{tag}>")

    def text(
        self,
        x: float,
        y: float,
        words: str,
        colour: Colour = PLAIN,
        size: int = 14,
        anchor: Anchor = "middle",
        bold: bool = False,
    ) -> None:
        """One or more lines, whose middle is at the height `y`."""
        lines = words.split("\n")
        style = {"font_weight": "bold"} if bold else {}
        for number, line in enumerate(lines):
            baseline = y + size * (1.25 * (number - (len(lines) - 1) / 2) + 0.35)
            self.add(
                "text",
                escape(line),
                x=x,
                y=baseline,
                fill=colour.line,
                font_size=size,
                text_anchor=anchor,
                **style,
            )

    def note(self, x: float, y: float, words: str, anchor: Anchor = "middle") -> None:
        """Small grey words, such as a tensor's shape."""
        self.text(x, y, words, GREY, size=12, anchor=anchor)

    def box(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        label: str = "",
        colour: Colour = GREY,
        size: int = 14,
    ) -> Box:
        """A layer or an operation. Data has square corners instead: see `grid` and `matrix`."""
        box = Box(x, y, width, height)
        self.add("rect", **box._asdict(), rx=7, fill=colour.fill, stroke=colour.line, stroke_width=1.4)
        if label:
            self.text(*box.centre, label, FADED if colour == FADED else PLAIN, size)
        return box

    def frame(
        self, x: float, y: float, width: float, height: float, label: str = "", colour: Colour = GREY
    ) -> Box:
        """A dashed line round shapes that belong together."""
        box = Box(x, y, width, height)
        self.add("rect", **box._asdict(), rx=10, fill="none", stroke=colour.line, stroke_dasharray="5 4")
        if label:
            self.text(x + 10, y + 14, label, colour, size=13, anchor="start", bold=True)
        return box

    def circle(self, x: float, y: float, sign: str = "+", colour: Colour = PLAIN, radius: float = 12) -> Box:
        """A sum, a product or a node, placed by its centre."""
        self.add("circle", cx=x, cy=y, r=radius, fill=colour.fill, stroke=colour.line, stroke_width=1.4)
        if sign:
            self.text(x, y, sign, colour, size=16)
        return Box(x - radius, y - radius, 2 * radius, 2 * radius)

    def line(self, *points: Point, colour: Colour = GREY, width: float = 1.5, dashed: bool = False) -> None:
        style = {"stroke_dasharray": "5 4"} if dashed else {}
        self.add(
            "polyline", points=_joined(points), fill="none", stroke=colour.line, stroke_width=width, **style
        )

    def arrow(self, *points: Point, colour: Colour = GREY, width: float = 1.5, dashed: bool = False) -> None:
        """A line through the points, with its head on the last."""
        before, tip = (complex(*point) for point in points[-2:])
        head = (tip - before) / abs(tip - before) * (6 + 1.5 * width)
        base = tip - head
        self.line(*points[:-1], (base.real, base.imag), colour=colour, width=width, dashed=dashed)
        corners = tip, base + 0.5j * head, base - 0.5j * head
        self.add("polygon", points=_joined([(each.real, each.imag) for each in corners]), fill=colour.line)

    def grid(
        self,
        x: float,
        y: float,
        rows: int,
        columns: int,
        cell: Point = (16, 16),
        colour: Colour | Callable[[int, int], Colour] = TOKEN,
    ) -> Box:
        """Cells of a (width, height). `colour` may be a function of the row and the column."""
        for row, column in product(range(rows), range(columns)):
            own = colour(row, column) if callable(colour) else colour
            place = Box(x + column * cell[0], y + row * cell[1], *cell)
            self.add("rect", **place._asdict(), fill=own.fill, stroke=own.line, stroke_width=0.8)
        return Box(x, y, columns * cell[0], rows * cell[1])

    def matrix(
        self,
        x: float,
        y: float,
        entries: Sequence[Sequence[str | float]],
        cell: Point = (38, 28),
        colour: Colour | Callable[[int, int], Colour] = TOKEN,
        title: str = "",
    ) -> Box:
        """A grid with a number or a word in each cell, and a title above it."""
        box = self.grid(x, y, len(entries), len(entries[0]), cell, colour)
        for row, values in enumerate(entries):
            for column, value in enumerate(values):
                words = value if isinstance(value, str) else f"{value:g}".replace("-", "−")
                self.text(x + (column + 0.5) * cell[0], y + (row + 0.5) * cell[1], words, size=13)
        if title:
            self.text(box.top[0], y - 14, title, PLAIN if callable(colour) else colour, bold=True)
        return box

    def photo(self, x: float, y: float, size: float, cuts: int = 1, gap: float = 3) -> Box:
        """The stand-in photo, cut into `cuts` × `cuts` patches."""
        side = (size - (cuts - 1) * gap) / cuts
        for row, column in product(range(cuts), repeat=2):
            self.patch(x + column * (side + gap), y + row * (side + gap), side, row, column, cuts)
        return Box(x, y, size, size)

    def patch(self, x: float, y: float, size: float, row: int, column: int, cuts: int) -> Box:
        """One patch of that photo."""
        box = Box(x, y, size, size)
        side = 90 / cuts
        view = " ".join(map(_written, (column * side, row * side, side, side)))
        self.add("svg", '<use href="#scene"/>', **box._asdict(), viewBox=view)
        return box

    def svg(self) -> str:
        body = "\n".join(self.elements)
        scene = f"<defs>{SCENE}</defs>\n" if "#scene" in body else ""
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{self.width}" height="{self.height}" '
            f'viewBox="0 0 {self.width} {self.height}" font-family="{FONTS}" role="img">\n'
            f"<title>{escape(self.description)}</title>\n{scene}"
            f'<rect x="0.5" y="0.5" width="{self.width - 1}" height="{self.height - 1}" rx="10" '
            f'fill="#fdfdfc" stroke="#d5d9df"/>\n{body}\n</svg>\n'
        )


def _written(value: str | float) -> str:
    return value if isinstance(value, str) else f"{round(value, 1):g}"


def _joined(points: Sequence[Point]) -> str:
    return " ".join(f"{_written(x)},{_written(y)}" for x, y in points)
