"""Lesson 30: a cloud becomes tokens, farthest-point sampling, the maximum over a group, and two other attentions."""

from itertools import pairwise
from random import Random

from tutorials.drawings.kit import (
    ATTENTION,
    CLASS,
    FADED,
    GREY,
    MLP,
    PLAIN,
    POSITION,
    TOKEN,
    VALUE,
    Box,
    Colour,
    Drawing,
)

ON_A_LINE = [0, 1, 3, 6, 8, 12]  # the lesson's example for a pencil


def dot(d: Drawing, x: float, y: float, colour: Colour, radius: float) -> None:
    d.add("circle", cx=x, cy=y, r=radius, fill=colour.line)


def chair(d: Drawing, x: float, y: float, with_groups: bool = False) -> None:
    """A chair from the side, as points in a square of 110."""
    chance = Random(0)
    back = [(22, 4 + 4 * step) for step in range(26)]
    seat = [(26 + 4 * step, 58) for step in range(16)]
    leg = [(88, 60 + 4 * step) for step in range(12)]
    if with_groups:
        for across, down in [(22, 16), (22, 56), (22, 94), (55, 58), (88, 60), (88, 94)]:
            d.add("circle", cx=x + across, cy=y + down, r=21, fill=TOKEN.line, fill_opacity=0.16)
            dot(d, x + across, y + down, POSITION, 5)
    for across, down in back + seat + leg:
        dot(d, x + across + chance.uniform(-4, 4), y + down + chance.uniform(-4, 4), GREY, 1.6)


def tokens() -> Drawing:
    d = Drawing(
        350,
        "A photo is cut into patches, and a cloud of points into groups round centres. A patch goes through a "
        "linear layer, and its position is a row of a table. A group goes through an MLP and a maximum, and its "
        "position is an MLP of its centre. Both kinds of token go to the same kind of blocks.",
    )
    d.photo(20, 30, 100)
    d.photo(160, 30, 100, cuts=3)
    chair(d, 12, 195)
    chair(d, 154, 195, with_groups=True)
    blocks = d.box(642, 40, 100, 250, "class token,\nblocks\nand head,\nas in\nlesson 6", ATTENTION)
    rows = [
        (80, "a photo", "patches", "pixels → linear layer", "number → row of a table"),
        (250, "a cloud", "groups and centres", "offsets → MLP → maximum", "centre → MLP"),
    ]
    for y, whole, parts, content, position in rows:
        d.text(70, y + 78, whole, bold=True)
        d.text(210, y + 78, parts, bold=True)
        d.arrow((126, y), (152, y))
        what = d.box(310, y - 44, 196, 36, content, TOKEN)
        where = d.box(310, y + 8, 196, 36, position, POSITION)
        d.note(408, y - 55, "what is there")
        d.note(408, y + 56, "where it is")
        total = d.circle(540, y)
        for box, side in [(what, total.top), (where, total.bottom)]:
            d.arrow((272, y), box.left)
            d.arrow(box.right, (540, box.right[1]), side)
        d.arrow(total.right, (570, y))
        d.grid(572, y - 24, 6, 4, (9, 8))
        d.note(590, y + 38, "tokens")
        d.arrow((610, y), (blocks.x, y))
    return d


def sampling() -> Drawing:
    d = Drawing(
        350,
        "Six points on a line, at 0, 1, 3, 6, 8 and 12. Above each is its distance from the nearest centre so "
        "far. The centres are 12, then 0, then 6. Their groups of three are 0, 1 and 3, then 3, 6 and 8, and "
        "6, 8 and 12.",
    )

    def across(point: float) -> float:
        return 250 + 39 * point

    def line(y: float, title: str, centres: list[int]) -> None:
        d.text(20, y, title, anchor="start")
        d.line((across(-0.5), y), (across(12.5), y), colour=FADED)
        for point in ON_A_LINE:
            colour = POSITION if point in centres else PLAIN
            d.circle(across(point), y, "", colour, radius=13)
            d.text(across(point), y, str(point), colour, size=13, bold=point in centres)

    d.note(across(6), 20, "above each point: its distance from the nearest centre so far")
    for y, title, centres in [
        (72, "Start at 12.\nThe farthest is at 0.", [12]),
        (150, "Add 0.\nThe farthest is at 6.", [12, 0]),
    ]:
        line(y, title, centres)
        gaps = [min(abs(point - centre) for centre in centres) for point in ON_A_LINE]
        for point, gap in zip(ON_A_LINE, gaps):
            if gap == max(gaps):
                d.matrix(across(point) - 14, y - 38, [[gap]], (28, 21), CLASS)
            else:
                d.text(across(point), y - 27, str(gap), GREY, size=13)

    line(222, "Add 6.", [12, 0, 6])
    d.text(20, 286, "Each centre's group is\nits three nearest points.", anchor="start")
    for row, (centre, first, last) in enumerate([(0, 0, 3), (6, 3, 8), (12, 6, 12)]):
        y = 260 + 30 * row
        d.box(across(first) - 13, y - 11, across(last) - across(first) + 26, 22, colour=TOKEN)
        for point in ON_A_LINE:
            if first <= point <= last:
                dot(d, across(point), y, POSITION if point == centre else GREY, 5)
    return d


def maximum() -> Drawing:
    d = Drawing(
        300,
        "The group 6, 8, 3 has the offsets 0, 2 and −3. Each offset gives two features, and the maximum of each "
        "column is the token, 2 and 3. In the order 3, 6, 8 the rows change places, and the token is the same.",
    )
    for x, title in [(140, "points"), (290, "offsets"), (470, "features"), (660, "token")]:
        d.text(x, 24, title, bold=True)
    for y, name, group in [(52, "one\norder", [6, 8, 3]), (186, "another", [3, 6, 8])]:
        offsets = [point - 6 for point in group]
        features = [[max(offset, 0), max(-offset, 0)] for offset in offsets]
        largest = [max(column) for column in zip(*features)]
        d.text(56, y + 45, name)
        steps = [
            d.matrix(120, y, [[point] for point in group], (40, 30), PLAIN),
            d.matrix(270, y, [[offset] for offset in offsets], (40, 30), GREY),
            d.matrix(430, y, features, (40, 30), MLP),
            d.matrix(620, y + 30, [largest], (40, 30), TOKEN),
        ]
        labels = ["subtract the\ncentre, 6", "the same MLP\nfor each row", "each column's\nmaximum"]
        for (before, after), label in zip(pairwise(steps), labels):
            d.arrow(before.right, after.left)
            d.note((before.right[0] + after.x) / 2, y + 23, label)
    return d


def attentions() -> Drawing:
    d = Drawing(
        330,
        "Two neighbours have the values 4, 0 and 0, 8. Lesson 3's attention weights them by 0.75 and 0.25, which "
        "gives 3, 2. Vector attention has a weight for each channel, and here gives 3, 6. Offset attention "
        "subtracts the mix 3, 2 from the token 4, 0, and sends the difference 1, −2 through a layer.",
    )
    cell = (40, 28)

    def mixing(x: float, title: str, weights: list[list[float]], mix: list[int], words: str) -> None:
        d.text(x + 110, 26, title, bold=True)
        left = d.matrix(x + 20 * (2 - len(weights[0])), 84, weights, cell, ATTENTION, "weights")
        d.text((left.right[0] + x + 140) / 2, 112, "×", size=18)
        d.matrix(x + 140, 84, [[4, 0], [0, 8]], cell, VALUE, "values")
        result = d.matrix(x + 70, 212, [mix], cell, VALUE)
        d.arrow((x + 110, 150), result.top)
        d.note(x + 120, 176, "cell by cell, then\nadd the rows", anchor="start")
        d.text(x + 110, 290, words, size=13)

    mixing(16, "lesson 3's attention", [[0.75], [0.25]], [3, 2], "one weight for each neighbour")
    mixing(
        270,
        "vector attention",
        [[0.75, 0.25], [0.25, 0.75]],
        [3, 6],
        "one weight for each neighbour\nand each channel",
    )
    for x in (253, 507):
        d.line((x, 16), (x, 314), colour=FADED, width=1)

    d.text(634, 26, "offset attention", bold=True)
    d.matrix(528, 84, [[4, 0]], cell, TOKEN, "the token")
    d.text(634, 98, "−", size=18)
    d.matrix(660, 84, [[3, 2]], cell, VALUE, "the mix")
    steps = [
        Box(634, 114, 0, 0),
        d.matrix(594, 146, [[1, -2]], cell, GREY),
        d.box(544, 206, 180, 40, "a layer, whose result\nis added to the token", MLP, size=13),
    ]
    for before, after in pairwise(steps):
        d.arrow(before.bottom, after.top)
    d.text(634, 290, "how the token differs\nfrom what it gathered", size=13)
    return d


DRAWINGS = {
    "30-tokens": tokens,
    "30-sampling": sampling,
    "30-maximum": maximum,
    "30-attentions": attentions,
}
