"""What goes into each task and what comes out, for the README and the top of the task's page.

The README shows them at three quarters of their size, so they have few words, and large ones.
"""

from itertools import product
from random import Random

from tutorials.drawings.kit import (
    ATTENTION,
    CLASS,
    FADED,
    GREY,
    MLP,
    PLAIN,
    QUERY,
    TOKEN,
    VALUE,
    Box,
    Colour,
    Drawing,
)

SIDE = 80  # of a photo
TOP = 8
MIDDLE = TOP + SIDE / 2
INPUT, OUTPUT = 34, 206  # where a photo's left edge lies, before the arrow and after it
ANSWERS = 186  # where words begin, after the arrow
ROWS = (MIDDLE - 26, MIDDLE, MIDDLE + 26)
WORDS = 16  # their size


def card(description: str) -> Drawing:
    d = Drawing(SIDE + 2 * TOP, description, width=320)
    d.arrow((146, MIDDLE), (176, MIDDLE), width=2.5)
    return d


def photo_card(description: str) -> Drawing:
    d = card(description)
    d.photo(INPUT, TOP, SIDE)
    return d


def ranked_classes(d: Drawing, *names: str) -> None:
    """Three classes with a bar each. The first is the answer."""
    for y, name, length in zip(ROWS, names, (58, 14, 6), strict=True):
        is_answer = name == names[0]
        colour = CLASS if is_answer else GREY
        d.text(ANSWERS, y, name, PLAIN if is_answer else GREY, WORDS, "start", bold=is_answer)
        d.grid(ANSWERS + 64, y - 8, 1, 1, (length, 16), colour)


def classify() -> Drawing:
    d = photo_card("A photo goes in. Of the classes house, barn and tent, house comes out.")
    ranked_classes(d, "house", "barn", "tent")
    return d


def fuse() -> Drawing:
    d = card(
        "A photo and its row of a table go in. Of the classes cottage, villa and barn, cottage comes out."
    )
    d.photo(8, MIDDLE - 28, 56)
    d.text(73, MIDDLE, "+", size=WORDS, bold=True)
    table = d.grid(82, MIDDLE - 28, 2, 1, (56, 28), lambda row, _: VALUE if row else GREY)
    d.text(*table.at(0.5, 0.25), "built", size=WORDS)
    d.text(*table.at(0.5, 0.75), "1890", size=WORDS)
    ranked_classes(d, "cottage", "villa", "barn")
    return d


def multilabel() -> Drawing:
    d = photo_card("A photo goes in. The labels house and tree come out ticked, and car does not.")
    for y, (name, applies) in zip(ROWS, {"house": True, "tree": True, "car": False}.items(), strict=True):
        square = d.grid(OUTPUT, y - 9, 1, 1, (18, 18), CLASS if applies else FADED)
        if applies:
            d.line(square.at(0.2, 0.5), square.at(0.42, 0.75), square.at(0.82, 0.22), colour=PLAIN, width=2.2)
        d.text(OUTPUT + 26, y, name, PLAIN if applies else GREY, WORDS, "start", bold=applies)
    return d


def regress() -> Drawing:
    d = photo_card("A photo of a house goes in. Its height comes out, 6.5 metres on a ruler.")
    d.text(248, ROWS[0], "height 6.5 m", size=WORDS, bold=True)
    ruler = Box(ANSWERS + 8, MIDDLE - 4, 108, 14)
    d.grid(ruler.x, ruler.y, 1, 10, (ruler.width / 10, ruler.height), GREY)
    for metres in (0, 5, 10):
        d.text(ruler.at(metres / 10, 0)[0], ROWS[2], str(metres), GREY, WORDS)
    d.circle(*ruler.at(0.65, 0.5), "", CLASS, radius=9)
    return d


def segment() -> Drawing:
    d = photo_card("A photo goes in. A mask comes out, with one colour each for sky, grass, house and tree.")
    # The outlines are those of the kit's photo, on its square of 90.
    regions = [
        ("M0 0H90V90H0Z", TOKEN.fill),
        ("M0 66Q45 56 90 68V90H0Z", MLP.fill),
        ("M14 45 39 19 64 45H58V78H20V45Z", QUERY.line),
        ("M74 62A11 11 0 1 1 78 62V78H74Z", VALUE.line),
    ]
    paths = "".join(f'<path d="{outline}" fill="{fill}"/>' for outline, fill in regions)
    d.add("svg", paths, x=ANSWERS, y=TOP, width=SIDE, height=SIDE, viewBox="0 0 90 90")
    for row, (name, colour) in enumerate({"sky": TOKEN, "house": QUERY, "tree": VALUE, "grass": MLP}.items()):
        d.text(
            ANSWERS + SIDE + 5, TOP + 10 + 20 * row, name, colour, 15, "start", bold=colour in (QUERY, VALUE)
        )
    return d


def detect() -> Drawing:
    d = photo_card(
        "A photo goes in. It comes out with a named box round the house and another round the tree."
    )
    photo = d.photo(ANSWERS, TOP, SIDE)
    objects = [("house", QUERY, Box(12, 16, 45, 54), 24), ("tree", VALUE, Box(60, 34, 19, 36), 54)]
    for name, colour, box, name_at in objects:
        place = box._replace(x=photo.x + box.x, y=photo.y + box.y)
        d.add("rect", **place._asdict(), fill="none", stroke=colour.line, stroke_width=2.5)
        y = photo.y + name_at
        d.line((place.right[0], y), (photo.right[0] + 4, y), colour=colour)
        d.text(photo.right[0] + 5, y, name, colour, 15, "start", bold=True)
    return d


def dog(d: Drawing, box: Box, coat: Colour, ground: Colour, has_patch: bool, tilt: int = 0) -> None:
    """A photo of a dog's face. One dog is known by the patch over its eye."""
    patch = f'<circle cx="-9" cy="-6" r="9" fill="{coat.line}"/>' if has_patch else ""
    face = (
        f'<rect x="-40" y="-40" width="80" height="80" fill="{ground.fill}"/><g transform="rotate({tilt})">'
        f'<ellipse rx="22" ry="25" fill="{coat.fill}" stroke="{coat.line}" stroke-width="1.5"/>{patch}'
        f'<path d="M-12-22Q-38-26-33 10Q-20 10-18-12ZM12-22Q38-26 33 10Q20 10 18-12Z" fill="{coat.line}"/>'
        '<circle cx="-9" cy="-6" r="3"/><circle cx="9" cy="-6" r="3"/><ellipse cy="7" rx="6" ry="4"/>'
        '<path d="M-8 16Q0 19 0 9Q0 19 8 16" fill="none" stroke="#000" stroke-width="1.5"/></g>'
    )
    d.add("svg", face, **box._asdict(), viewBox="-40 -40 80 80")


def reid() -> Drawing:
    d = card("A photo of a dog goes in. Other photos come out ranked, with the same dog first.")
    dog(d, Box(INPUT, TOP, SIDE, SIDE), ATTENTION, TOKEN, has_patch=True)
    dog(d, Box(ANSWERS, 14, 48, 48), ATTENTION, MLP, has_patch=True, tilt=18)
    dog(d, Box(ANSWERS + 52, 26, 36, 36), CLASS, TOKEN, has_patch=False)
    dog(d, Box(ANSWERS + 91, 26, 36, 36), GREY, MLP, has_patch=False, tilt=-12)
    d.text(ANSWERS + 24, ROWS[2], "same", size=WORDS, bold=True)
    d.text(ANSWERS + 90, ROWS[2], "others", GREY, WORDS)
    return d


def points() -> Drawing:
    d = card("A cloud of points goes in. Of the classes chair, table and lamp, chair comes out.")
    # Each point is (across, back, up).
    steps = [step / 5 for step in range(6)]
    seat = [(across, back, 1.0) for across, back in product(steps, steps[::2])]
    rest = [(across, 1.0, 1 + up) for across, up in product(steps, steps)]
    legs = [(across, back, up) for across, back, up in product((0, 1), (0, 1), steps[:-1])]
    dice = Random(0)
    for across, back, up in seat + rest + legs:
        x = INPUT + 12 + 34 * across + 22 * back + dice.uniform(-0.7, 0.7)
        y = TOP + SIDE - 2 - 31 * up - 14 * back + dice.uniform(-0.7, 0.7)
        d.add("circle", cx=x, cy=y, r=1.9, fill=TOKEN.line)
    ranked_classes(d, "chair", "table", "lamp")
    return d


def mae() -> Drawing:
    d = card(
        "A photo goes in with three quarters of its patches hidden. It comes out with them painted back."
    )
    visible = {(0, 3), (1, 1), (2, 2), (3, 0)}
    side = SIDE / 4
    for row, column in product(range(4), repeat=2):
        x, y = INPUT + column * side + 0.5, TOP + row * side + 0.5
        if (row, column) in visible:
            d.patch(x, y, side - 1, row, column, cuts=4)
        else:
            d.add("rect", x=x, y=y, width=side - 1, height=side - 1, fill=FADED.line)
    d.photo(OUTPUT + 0.5, TOP + 0.5, SIDE - 1, cuts=4, gap=1)
    return d


DRAWINGS = {
    f"task-{draw.__name__}": draw
    for draw in (classify, fuse, multilabel, regress, segment, detect, reid, points, mae)
}
