"""Lesson 29: a gallery in place of classes, a ranking's scores, triplets, the BNNeck, and TransReID's additions."""

from itertools import pairwise

from tutorials.drawings.kit import (
    CLASS,
    FADED,
    GREY,
    MLP,
    PLAIN,
    POSITION,
    QUERY,
    TOKEN,
    Box,
    Colour,
    Drawing,
)

MATCH = MLP

# The colours of each beetle's shell and spots, and of each camera's ground.
BEETLES = {"A": ("#d9412b", "#1f2933"), "B": ("#f5c518", "#6544b0"), "C": ("#2b63ad", "#ffffff")}
GROUNDS = {"1": "#b5dba0", "2": "#f0dfb2", "3": "#b3d3ee"}


def beetle(d: Drawing, x: float, y: float, name: str, size: float = 44) -> Box:
    """A photo. The name "A2" means beetle A at camera 2."""
    shell, spots = BEETLES[name[0]]
    box = Box(x, y, size, size)
    d.add("rect", **box._asdict(), fill=GROUNDS[name[1]])
    for down in (0.42, 0.58, 0.74):
        d.line(box.at(0.14, down), box.at(0.86, down), colour=PLAIN, width=1.2)

    def oval(across: float, down: float, width: float, height: float, fill: str) -> None:
        cx, cy = box.at(across, down)
        d.add("ellipse", cx=cx, cy=cy, rx=width * size, ry=height * size, fill=fill)

    oval(0.5, 0.23, 0.13, 0.13, PLAIN.line)
    oval(0.5, 0.58, 0.26, 0.32, shell)
    for across in (0.39, 0.61):
        oval(across, 0.58, 0.065, 0.065, spots)
    return box


def gallery() -> Drawing:
    d = Drawing(
        300,
        "A classifier that knows beetles X, Y and Z must give a new beetle one of those names. Re-identification "
        "compares the new photo's embedding with those of a gallery, and finds the nearest, which shows beetle A.",
    )
    d.text(
        20, 22, "A classifier has an output for each beetle that it was trained on", anchor="start", bold=True
    )
    d.text(20, 138, "Embeddings can be compared, whoever they show", anchor="start", bold=True)
    for y, name in [(72, "Head"), (206, "Compare")]:
        stops = [
            beetle(d, 30, y - 26, "A1", 52),
            d.box(116, y - 20, 64, 40, "ViT", TOKEN),
            d.grid(214, y - 8, 1, 6, (13, 16), CLASS),
            d.box(326, y - 20, 84, 40, name, CLASS if name == "Head" else GREY),
        ]
        for one, following in pairwise(stops):
            d.arrow(one.right, following.left)
        d.arrow(stops[-1].right, (446, y))
    d.note(253, 94, "features")
    d.matrix(450, 44, [["X", "Y", "Z"], ["70%", "20%", "10%"]], (50, 28), CLASS)
    d.note(614, 72, "It is none of them.", anchor="start")

    d.note(56, 245, "query")
    d.note(253, 228, "embedding")
    d.frame(448, 146, 296, 140, "Gallery")
    for place, (name, distance) in enumerate([("A2", "0.3"), ("C1", "0.9"), ("B3", "1.2")]):
        x = 536 + 68 * place
        beetle(d, x, 172, name, 52)
        d.grid(x, 230, 1, 6, (52 / 6, 12), CLASS)
        d.text(x + 26, 264, distance, MATCH if place == 0 else PLAIN, bold=place == 0)
    d.note(524, 236, "embedding", anchor="end")
    d.note(524, 264, "distance", anchor="end")
    return d


def ranking() -> Drawing:
    d = Drawing(
        350,
        "Three queries, each with six gallery photos from the nearest to the farthest. Photos of the query's beetle "
        "from the query's camera are struck out. Query A1 then has matches at ranks 2 and 4, for an AP of 0.5. "
        "Query B1 has one at rank 1, for an AP of 1. Query C2 has none left, and is skipped.",
    )
    d.text(52, 24, "Query", bold=True)
    d.text(336, 24, "The gallery, with the nearest photo first", bold=True)
    d.text(660, 24, "AP", bold=True)
    rows = [
        ("A1", "A1 B1 A2 C2 A3 B2", "(1/2 + 2/4) / 2 = 0.5"),
        ("B1", "B2 B1 C2 A2 A1 A3", "1/1 = 1"),
        ("C2", "C2 B2 A3 A2 B1 A1", "no match: skipped"),
    ]
    for row, (query, names, verdict) in enumerate(rows):
        y = 62 + 98 * row
        d.text(beetle(d, 30, y, query).top[0], y - 10, query, size=13)
        d.text(660, y + 22, verdict)
        rank = 0
        for place, name in enumerate(names.split()):
            photo = beetle(d, 124 + 76 * place, y, name)
            middle = photo.top[0]
            d.text(middle, y - 10, name, size=13)
            if name == query:
                d.add("rect", **photo._asdict(), fill=PLAIN.fill, fill_opacity=0.6)
                d.line(photo.at(0, 0), photo.at(1, 1), colour=QUERY, width=2)
                d.line(photo.at(1, 0), photo.at(0, 1), colour=QUERY, width=2)
                d.text(middle, y + 59, "removed", QUERY, size=12)
                continue
            rank += 1
            is_match = name[0] == query[0]
            if is_match:
                d.add("rect", **photo._asdict(), fill="none", stroke=MATCH.line, stroke_width=3)
                d.text(middle, y + 59, f"{rank}: match", MATCH, size=12, bold=True)
            else:
                d.note(middle, y + 59, str(rank))
    return d


def triplets() -> Drawing:
    d = Drawing(
        270,
        "Four photos on a line: beetle A at 0 and 2, and beetle B at 3 and 7. For the anchor at 3, the positive "
        "at 7 is 4 away and the nearest negative, at 2, is 1 away. A table gives all the distances, and marks each "
        "row's farthest positive and nearest negative.",
    )
    places = [0, 2, 3, 7]
    names = ["A1", "A2", "B1", "B3"]

    def x(place: float) -> float:
        return 44 + 56 * place

    d.line((x(-0.4), 146), (x(7.4), 146))
    for place in range(8):
        d.line((x(place), 141), (x(place), 151))
        d.note(x(place), 163, str(place))
    for place, name in zip(places, names):
        beetle(d, x(place) - 22, 90, name)
        d.text(x(place), 78, name[0])
    d.text(x(2) - 6, 56, "negative", QUERY, size=13, bold=True)
    d.text(x(3) + 4, 56, "anchor", size=13, bold=True)
    d.text(x(7), 56, "positive", MATCH, size=13, bold=True)
    for end, colour, words in [(2, QUERY, "d⁻ = 1\npush apart"), (7, MATCH, "d⁺ = 4\npull together")]:
        d.line((x(3), 178), (x(3), 188), (x(end), 188), (x(end), 178), colour=colour, width=2)
        d.text((x(3) + x(end)) / 2, 214, words, colour, size=13)

    distances = [[abs(anchor - other) for other in places] for anchor in places]
    farthest_positive = [1, 0, 3, 2]
    nearest_negative = [2, 2, 1, 1]

    def mined(row: int, column: int) -> Colour:
        return {farthest_positive[row]: MATCH, nearest_negative[row]: QUERY}.get(column, FADED)

    table = d.matrix(568, 76, distances, (42, 30), mined)
    d.text(table.top[0], 34, "Distances", bold=True)
    d.note(558, 63, "anchor", anchor="end")
    for number, (place, name) in enumerate(zip(places, names)):
        d.note(558, 91 + 30 * number, f"{name[0]} at {place}", anchor="end")
        d.note(589 + 42 * number, 63, f"{name[0]} at {place}")
    for y, colour, words in [(212, MATCH, "farthest positive"), (236, QUERY, "nearest negative")]:
        d.grid(568, y, 1, 1, colour=colour)
        d.text(592, y + 8, words, colour, size=13, anchor="start")
    return d


def neck() -> Drawing:
    d = Drawing(
        210,
        "A batch of P beetles with K photos each goes through the ViT. The triplet loss reads its features. "
        "BatchNorm turns those into the embedding, on which a head and the identity loss follow in training.",
    )
    for row, names in enumerate(["A1 A1 A2 A2", "B2 B3 B3 B3", "C1 C1 C1 C3"]):
        for column, name in enumerate(names.split()):
            beetle(d, 22 + 31 * column, 35 + 31 * row, name, 28)
    d.note(82, 152, "P = 3 beetles,\nK = 4 photos of each")
    stops = [
        Box(22, 35, 125, 90),
        d.box(176, 60, 60, 40, "ViT", TOKEN),
        d.grid(266, 72, 1, 6, (13, 16), CLASS),
        d.box(374, 60, 100, 40, "BatchNorm"),
        d.grid(504, 72, 1, 6, (13, 16), CLASS),
        d.box(628, 60, 100, 40, "Head", CLASS),
    ]
    for one, following in pairwise(stops):
        d.arrow(one.right, following.left)
    d.note(305, 58, "features")
    d.note(543, 58, "embedding")
    d.note(678, 46, "only in training")
    d.arrow(stops[2].bottom, d.box(250, 144, 110, 40, "Triplet loss", PLAIN).top)
    d.arrow(stops[4].bottom, (543, 144))
    d.text(543, 164, "ranks the\ngallery", size=13)
    d.arrow(stops[5].bottom, d.box(623, 144, 110, 40, "Identity loss", PLAIN).top)
    return d


def transreid() -> Drawing:
    d = Drawing(
        300,
        "TransReID's three additions. Patches of 16 pixels start every 12, so that they overlap. The camera's "
        "vector is added to every token. The jigsaw shifts the tokens 1 to 8 to 5, 6, 7, 8, 1, 2, 3, 4, "
        "interleaves the halves, and cuts the runs 5 and 1, 6 and 2, 7 and 3, and 8 and 4, each behind the "
        "class token.",
    )
    d.text(100, 24, "Overlap", bold=True)
    photo = beetle(d, 40, 44, "A1", 120)
    for number in range(3):
        left = photo.x + 36 * number
        span = d.matrix(left, 170 + 18 * (number % 2), [[str(number + 1)]], (48, 16))
        for edge in (left, left + 48):
            d.line((edge, photo.y), (edge, span.y), colour=TOKEN, width=1, dashed=True)
    d.note(100, 232, "A patch of 16 pixels\nstarts every 12.")

    d.text(290, 24, "Side information", bold=True)
    for row, (name, colour) in enumerate([("tokens", TOKEN), ("positions", POSITION), ("camera", GREY)]):
        y = 66 + 50 * row
        words = [["1", "2", "3"]] if row < 2 else [["c", "c", "c"]]
        d.matrix(268, y, words, (32, 26), colour)
        d.note(260, y + 13, name, anchor="end")
        if row:
            d.text(316, y - 12, "+")
    d.note(290, 232, "Every token gets its\ncamera's learned vector.")

    d.text(570, 24, "Jigsaw", bold=True)
    orders = {
        "tokens": [1, 2, 3, 4, 5, 6, 7, 8],
        "shift by 4": [5, 6, 7, 8, 1, 2, 3, 4],
        "interleave": [5, 1, 6, 2, 7, 3, 8, 4],
    }
    for row, (name, order) in enumerate(orders.items()):
        d.matrix(488, 44 + 36 * row, [order], (30, 24))
        d.note(480, 56 + 36 * row, name, anchor="end")
    d.box(410, 206, 330, 30, "a second copy of the last block, on each run", GREY, size=13)
    for run in range(4):
        x = 410 + 86 * run
        token = d.matrix(x, 166, [["cls"]], (26, 24), CLASS)
        d.matrix(token.right[0], 166, [orders["interleave"][2 * run : 2 * run + 2]], (23, 24))
        d.arrow((518 + 60 * run, 141), (x + 49, 164))
        d.arrow((x + 36, 190), (x + 36, 206))
        d.arrow((x + 36, 236), (x + 36, 252))
        d.grid(x + 6, 252, 1, 6, (10, 12), CLASS)
    d.note(575, 280, "four local features")
    return d


DRAWINGS = {
    "29-gallery": gallery,
    "29-ranking": ranking,
    "29-triplets": triplets,
    "29-neck": neck,
    "29-transreid": transreid,
}
