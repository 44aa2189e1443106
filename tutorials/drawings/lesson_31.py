"""Lesson 31: choosing patches by noise, the autoencoder, putting the order back, and what overlap gives away."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise, product

from tutorials.drawings.kit import CLASS, GREY, PLAIN, POSITION, QUERY, TOKEN, Box, Colour, Drawing

HIDDEN = Colour("#d5d9df", GREY.line)
LEAKED = QUERY

# The lesson's example of six patches, of which the first two in the order stay visible.
NOISE = [0.7, 0.9, 0.4, 0.8, 0.1, 0.6]
ORDER = sorted(range(6), key=NOISE.__getitem__)
VISIBLE = ORDER[:2]


def row_of_patches(
    d: Drawing, y: float, name: str, entries: Sequence[str | float], patches: Sequence[int]
) -> Box:
    """Six entries with a name on their left. `patches` says which patch each entry belongs to."""
    d.text(234, y + 15, name, anchor="end")
    return d.matrix(
        250, y, [entries], (60, 30), lambda _, column: TOKEN if patches[column] in VISIBLE else HIDDEN
    )


def column_of(row: Box, column: int, down: float) -> tuple[float, float]:
    return row.at((column + 0.5) / 6, down)


def sorting() -> Drawing:
    d = Drawing(
        260,
        "Patches 0 to 5 draw the noise 0.7, 0.9, 0.4, 0.8, 0.1 and 0.6. Sorted by it, their order is 4, 2, 5, 0, "
        "3, 1. The first two, 4 and 2, stay visible, and the other four are hidden.",
    )
    row_of_patches(d, 20, "patch", range(6), range(6))
    drawn = row_of_patches(d, 50, "its noise", NOISE, range(6))
    ranked = row_of_patches(d, 156, "the noise, sorted", sorted(NOISE), ORDER)
    row_of_patches(d, 186, "the order (argsort)", ORDER, ORDER)
    for place, patch in enumerate(ORDER):
        colour = TOKEN if patch in VISIBLE else GREY
        d.arrow(column_of(drawn, patch, 1), column_of(ranked, place, 0), colour=colour, width=1.2)
    d.text(310, 236, "visible", TOKEN, bold=True)
    d.text(490, 236, "hidden", HIDDEN, bold=True)
    return d


def restoring() -> Drawing:
    d = Drawing(
        270,
        "The tokens of patches 4 and 2 stand in the slots 0 and 1, before four mask tokens. The patches 0 to 5 "
        "fetch the slots 3, 5, 1, 4, 0 and 2, which restores the image's order. Then each gets its position.",
    )

    def tokens(patches: Sequence[int]) -> list[str]:
        return [f"token {patch}" if patch in VISIBLE else "mask" for patch in patches]

    shuffled = row_of_patches(d, 40, "in the noise's order", tokens(ORDER), ORDER)
    restored = row_of_patches(d, 146, "in the image's order", tokens(range(6)), range(6))
    for slot, patch in enumerate(ORDER):
        colour = TOKEN if patch in VISIBLE else GREY
        d.note(column_of(shuffled, slot, 0)[0], 28, f"slot {slot}")
        d.arrow(column_of(shuffled, slot, 1), column_of(restored, patch, 0), colour=colour, width=1.2)
        d.note(column_of(restored, patch, 1)[0], 188, f"from {slot}")
        d.text(column_of(restored, patch, 1)[0], 208, "+", POSITION)
    d.text(234, 237, "the decoder's positions", anchor="end")
    d.matrix(250, 222, [["p" + digit for digit in "₀₁₂₃₄₅"]], (60, 30), POSITION)
    return d


def autoencoder() -> Drawing:
    d = Drawing(
        330,
        "All 16 patches become tokens with positions. The class token and the 4 visible ones pass the encoder. "
        "They are narrowed, 12 mask tokens fill the gaps, and the decoder turns each patch's token into 4 pixels.",
    )
    visible = [9, 2, 14, 7]

    def tokens(x: float, patches: Sequence[int], width: float, others: Colour) -> Box:
        """A column of the class token and these patches' tokens."""
        colours = [CLASS, *(TOKEN if patch in visible else others for patch in patches)]
        return d.grid(x, 150 - 7 * len(colours), len(colours), 1, (width, 14), lambda row, _: colours[row])

    stops = [
        tokens(40, range(16), 48, PLAIN),
        tokens(146, visible, 48, PLAIN),
        d.box(224, 105, 100, 90, "Encoder:\n2 blocks of\nwidth 48"),
        tokens(354, visible, 32, PLAIN),
        tokens(452, range(16), 32, HIDDEN),
        d.box(514, 115, 100, 70, "Decoder:\n1 block of\nwidth 32"),
        d.grid(664, 38, 16, 4, (12, 14), PLAIN),
    ]
    for one, following in pairwise(stops):
        d.arrow(one.right, following.left)
    d.note(116, 136, "pick")
    d.note(418, 136, "fill in")
    d.text(274, 88, "kept", bold=True)
    d.text(564, 98, "thrown away", bold=True)
    for x, words in [
        (68, "with positions\n17 × 48"),
        (170, "the visible\n5 × 48"),
        (370, "narrowed\n5 × 32"),
        (470, "with mask tokens\n17 × 32"),
        (688, "guessed pixels\n16 × 4"),
    ]:
        d.note(x, 298, words)
    return d


def leak() -> Drawing:
    d = Drawing(
        290,
        "Four visible patches of 2×2 in an image of 8×8 pixels. With no overlap, their windows hold none of the "
        "48 hidden pixels. With an overlap of one pixel, each window is 4×4, and they hold 32 of them.",
    )
    visible = [(0, 2), (1, 0), (2, 2), (3, 1)]

    def is_read(row: int, column: int, overlap: int) -> bool:
        return any(
            -overlap <= row - 2 * down < 2 + overlap and -overlap <= column - 2 * across < 2 + overlap
            for down, across in visible
        )

    def colour_of(row: int, column: int, overlap: int) -> Colour:
        if is_read(row, column, 0):
            return TOKEN
        return LEAKED if is_read(row, column, overlap) else HIDDEN

    for overlap, title in enumerate(["no overlap", "an overlap of 1 pixel"]):
        image = d.grid(50 + 260 * overlap, 48, 8, 8, (24, 24), partial(colour_of, overlap=overlap))
        side = 24 * (2 + 2 * overlap)
        window = Box(*image.at((4 - overlap) / 8, (4 - overlap) / 8), side, side)
        d.add("rect", **window._asdict(), fill="none", stroke=PLAIN.line, stroke_width=3)
        leaked = sum(colour_of(row, column, overlap) == LEAKED for row, column in product(range(8), repeat=2))
        d.text(image.top[0], 26, title, bold=True)
        d.text(image.top[0], 264, f"{leaked} of 48 hidden pixels are read", size=13)

    for place, (colour, words) in enumerate(
        [(TOKEN, "visible"), (HIDDEN, "hidden"), (LEAKED, "hidden, but read")]
    ):
        d.grid(560, 78 + 36 * place, 1, 1, (24, 24), colour)
        d.text(594, 90 + 36 * place, words, anchor="start")
    d.add("rect", x=560, y=186, width=24, height=24, fill="none", stroke=PLAIN.line, stroke_width=3)
    d.text(594, 198, "one token's window", anchor="start")
    return d


DRAWINGS = {"31-sorting": sorting, "31-autoencoder": autoencoder, "31-restoring": restoring, "31-leak": leak}
