"""Lesson 27: masks, two decoders, the scores and the loss, and what a coarse grid cannot draw."""

from itertools import pairwise

from tutorials.drawings.kit import ATTENTION, CLASS, FADED, GREY, PLAIN, TOKEN, Box, Colour, Drawing

# A mask's classes, in the colours of the lesson's plots.
HEALTHY = Colour("#8fb4e6", "#2b63ad")
SICK = Colour("#f6b877", "#a85400")
EMPTY = Colour(PLAIN.fill, FADED.line)
OF_CLASS: dict[float, Colour] = {0: EMPTY, 1: HEALTHY, 2: SICK, 255: GREY}

SLIDE = [
    [0, 0, 0, 0, 0, 255],
    [0, 1, 1, 0, 0, 255],
    [0, 1, 1, 0, 0, 0],
    [0, 0, 0, 2, 2, 0],
    [0, 0, 0, 0, 0, 0],
]


def _mask(d: Drawing, x: float, y: float, classes: list[list[int]], side: float, title: str = "") -> Box:
    return d.matrix(x, y, classes, (side, side), lambda row, column: OF_CLASS[classes[row][column]], title)


def _slide(d: Drawing, x: float, y: float, side: float) -> Box:
    """The image whose mask is SLIDE."""
    fills = {0: "#8a8a8a", 1: "#4d33b3", 2: "#993366", 255: "#4d33b3"}
    return d.grid(x, y, 5, 6, (side, side), lambda row, column: Colour(fills[SLIDE[row][column]], "#777777"))


def _stack(d: Drawing, x: float, y: float, count: int, side: float, colours: list[Colour]) -> Box:
    """Grids of count × count, one behind the other: a tensor of (channels, rows, columns)."""
    for depth, colour in reversed(list(enumerate(colours))):
        d.grid(x + 5 * depth, y - 5 * depth, count, count, (side / count, side / count), colour)
    return Box(x, y, side + 5 * (len(colours) - 1), side)


def _chain(d: Drawing, *boxes: Box) -> None:
    for before, after in pairwise(boxes):
        d.arrow(before.right, after.left)


def mask() -> Drawing:
    d = Drawing(
        240,
        "An image of 5×6 pixels with three cells, and its mask. The mask holds 0 for the background, 1 for the "
        "healthy cell, 2 for the sick one, and 255 for the cell that the edge cuts.",
    )
    d.text(130, 32, "image", bold=True)
    _slide(d, 40, 46, 30)
    d.note(130, 214, "3 × 5 × 6 colour values")
    _mask(d, 290, 46, SLIDE, 30, "mask")
    d.note(380, 214, "5 × 6 whole numbers")
    for row, (number, name) in enumerate([(0, "background"), (1, "healthy"), (2, "sick"), (255, "ignore")]):
        _mask(d, 550, 46 + 40 * row, [[number]], 30)
        d.text(592, 61 + 40 * row, name, anchor="start")
    return d


def linear_head() -> Drawing:
    d = Drawing(
        330,
        "The class token is dropped and four patch tokens go back on a grid of 2×2. A linear layer gives each three "
        "logits, which are enlarged to the image's size. Below, the logits 0 and 8 of two patches of four pixels "
        "become 0, 0, 1, 3, 5, 7, 8, 8.",
    )
    d.matrix(20, 48, [["class"]], (46, 22), FADED)
    tokens = d.matrix(20, 70, [[1], [2], [3], [4]], (46, 22))
    _stack(d, 146, 82, 2, 64, [TOKEN] * 4)
    d.matrix(146, 82, [[1, 2], [3, 4]], (32, 32))
    grid = Box(146, 82, 79, 64)
    head = d.box(262, 94, 76, 40, "Linear", CLASS)
    coarse = _stack(d, 376, 82, 2, 64, [EMPTY, HEALTHY, SICK])
    enlarge = d.box(488, 94, 94, 40, "Upsample")
    fine = _stack(d, 620, 66, 8, 96, [EMPTY, HEALTHY, SICK])
    _chain(d, tokens, grid, head, coarse, enlarge, fine)
    for x, title, shape in [
        (50, "tokens", "5 × dim"),
        (184, "feature map", "dim × 2 × 2"),
        (412, "each patch's logits", "3 × 2 × 2"),
        (672, "each pixel's logits", "3 × 8 × 8"),
    ]:
        d.text(x, 28, title, bold=True)
        d.note(x, 180, shape)

    patches = d.matrix(250, 218, [[0, 8]], (160, 28), HEALTHY)
    pixels = d.matrix(250, 282, [[0, 0, 1, 3, 5, 7, 8, 8]], (40, 28), HEALTHY)
    d.text(236, 232, "one class's logit in two patches", anchor="end")
    d.text(236, 296, "and in their eight pixels", anchor="end")
    d.arrow(patches.bottom, pixels.top)
    d.note(420, 263, "upsample", anchor="start")
    return d


def overlap() -> Drawing:
    d = Drawing(
        250,
        "A true cell of four pixels and a predicted one of three share two pixels. The confusion matrix holds 11 "
        "and 1 in the background's row, and 2 and 2 in the cell's row.",
    )
    _mask(d, 24, 62, [[0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 0]], 30, "truth")
    _mask(d, 170, 62, [[0, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0], [0, 0, 0, 0]], 30, "prediction")
    verdicts = [[""] * 4, ["", "FN", "TP", "FP"], ["", "FN", "TP", ""], [""] * 4]
    colours = {"": EMPTY, "TP": HEALTHY, "FN": PLAIN, "FP": PLAIN}
    d.matrix(316, 62, verdicts, (30, 30), lambda row, column: colours[verdicts[row][column]], "compared")

    d.text(660, 28, "confusion matrix", bold=True)
    d.note(660, 52, "predicted")
    counts = [["11", "1 FP"], ["2 FN", "2 TP"]]
    d.matrix(584, 86, counts, (76, 48), lambda row, column: [EMPTY, PLAIN, HEALTHY][row + column])
    for place, name in enumerate(["background", "cell"]):
        d.note(622 + 76 * place, 73, name)
        d.note(576, 110 + 48 * place, f"truly {name}", anchor="end")
    scores = "The cell's IoU = 2 / (2 + 1 + 2) = 0.40, and its Dice = 2·2 / (2·2 + 1 + 2) = 0.57"
    d.text(380, 220, scores, bold=True)
    return d


def loss() -> Drawing:
    d = Drawing(
        220,
        "Four pixels have the probabilities 0.8, 0.4, 0.2 and 0.9 of being a cell. The first two are cells, and the "
        "last is ignored. The probabilities add up to 1.4, the truth to 2, and their products to 1.2.",
    )
    rows: list[tuple[str, list[str | float], float]] = [
        ("p, the probability of a cell", [0.8, 0.4, 0.2, 0.9], 1.4),
        ("y, which is 1 on a true cell", [1, 1, 0, "?"], 2),
        ("p · y", [0.8, 0.4, 0, "?"], 1.2),
    ]
    for place, title in enumerate(["cell", "cell", "background", "ignore"]):
        d.text(282 + 84 * place, 28, title, size=13, bold=True)
    d.text(660, 28, "sum of the first three", size=13, bold=True)
    for row, (name, values, total) in enumerate(rows):
        y = 46 + 40 * row
        d.text(226, y + 15, name, anchor="end")
        line = d.matrix(240, y, [values], (84, 30), lambda _, column: [HEALTHY, HEALTHY, EMPTY, GREY][column])
        _chain(d, line, d.matrix(630, y, [[total]], (60, 30), PLAIN))
    d.text(380, 190, "soft Dice = (2 · 1.2 + 1) / (1.4 + 2 + 1) = 0.77", bold=True)
    return d


def ceiling() -> Drawing:
    d = Drawing(
        290,
        "One row of two patches, with a cell of four pixels between their centres. To draw it, the cell's lead over "
        "the background must rise above zero and fall again. Upsampling gives a straight line, which cannot.",
    )
    left, side, zero = 170, 34, 178
    _mask(d, left, 50, [[0] * 6 + [1] * 4 + [0] * 6], side)
    d.text(left - 12, 67, "a row of the mask", anchor="end")
    for patch in range(2):
        start = left + 8 * side * patch
        d.frame(start + 1, 20, 8 * side - 2, 72, f"patch {patch + 1}", TOKEN)
        d.line((start + 4 * side, 92), (start + 4 * side, 250), colour=FADED, width=1)
        d.note(start + 4 * side, 264, "the patch's centre")

    def curve(*corners: tuple[int, int]) -> list[tuple[float, float]]:
        return [(left + pixel * side, zero - lead) for pixel, lead in corners]

    d.line(*curve((0, 0), (16, 0)), width=1)
    d.text(left - 26, zero, "the cell's logit minus\nthe background's", anchor="end")
    d.note(left - 10, zero, "0")
    d.note(left + 4, zero - 12, "above 0: cell", anchor="start")
    d.note(left + 4, zero + 13, "below 0: background", anchor="start")
    d.line(*curve((0, -55), (4, -55), (8, 55), (12, -55), (16, -55)), colour=PLAIN, dashed=True)
    d.text(left + 8 * side, zero - 68, "what is needed", bold=True)
    d.line(*curve((0, -30), (4, -30), (12, 30), (16, 30)), colour=TOKEN, width=2.5)
    d.text(left + 14 * side, zero - 54, "what upsampling\ncan do", TOKEN, bold=True)
    for x, y in curve((4, -30), (12, 30)):
        d.circle(x, y, "", TOKEN, radius=5)
    return d


def skips() -> Drawing:
    d = Drawing(
        300,
        "The image goes down into the ViT, whose coarse map is narrowed and upsampled. A skip takes the image "
        "through one convolution at full size. The two are put side by side and joined into logits.",
    )
    image = _slide(d, 24, 58, 14)
    d.note(66, 42, "3 × 48 × 48")
    convolution = d.box(190, 71, 150, 44, "3×3 convolution")
    d.text(265, 52, "the skip says where", bold=True)
    detail = _stack(d, 416, 61, 8, 64, [GREY] * 3)
    context = _stack(d, 416, 191, 8, 64, [TOKEN] * 3)
    for y in (38, 272):
        d.note(452, y, "12 × 48 × 48")
    join = d.box(530, 130, 100, 56, "Join: an MLP\non each pixel", CLASS)
    logits = _stack(d, 664, 126, 8, 64, [EMPTY, HEALTHY, SICK])
    d.note(700, 206, "3 × 48 × 48")

    backbone = d.box(30, 201, 72, 44, "ViT", ATTENTION)
    narrow = d.box(126, 201, 68, 44, "Linear")
    coarse = _stack(d, 218, 208, 3, 30, [TOKEN] * 3)
    enlarge = d.box(290, 201, 92, 44, "Upsample")
    d.note(238, 254, "12 × 6 × 6")
    d.text(238, 176, "the tokens say what", TOKEN, bold=True)

    _chain(d, image, convolution, detail)
    d.arrow(image.bottom, backbone.top)
    _chain(d, backbone, narrow, coarse, enlarge, context)
    d.arrow(detail.right, (580, 93), join.top)
    d.arrow(context.right, (580, 223), join.bottom)
    _chain(d, join, logits)
    return d


def pyramid() -> Drawing:
    d = Drawing(
        290,
        "SegFormer's four stages have a token for every 4, 8, 16 and 32 pixels along a side. Each stage's map is "
        "enlarged to the finest grid, where the four are joined.",
    )
    stages = []
    for stage, count in enumerate([16, 8, 4, 2]):
        x = 70 + 174 * stage
        stages.append(d.grid(x, 46, count, count, (96 / count, 96 / count)))
        d.text(x + 48, 28, f"stride {64 // count}", TOKEN, bold=True)
    _chain(d, *stages)
    join = d.box(70, 236, 618, 36, "Join the four maps, and classify each place at stride 4", CLASS)
    for stage, grid in enumerate(stages):
        step = d.box(grid.x - 22, 170, 140, 36, "Linear, upsample" if stage else "Linear")
        d.arrow(grid.bottom, step.top)
        d.arrow(step.bottom, (step.bottom[0], join.y))
    return d


def resizing() -> Drawing:
    d = Drawing(
        170,
        "A mask of background and a sick cell, 0 and 2, is made three times as wide. Nearest neighbour gives 0, 0, "
        "0, 2, 2, 2. Bilinear interpolation, once rounded, gives 0, 0, 1, 1, 2, 2, with two healthy pixels.",
    )
    small = _mask(d, 40, 70, [[0, 2]], 34, "mask")
    for y, name, row, verdict in [
        (28, "nearest neighbour", [0, 0, 0, 2, 2, 2], "the same two classes"),
        (112, "bilinear, then rounded", [0, 0, 1, 1, 2, 2], "healthy pixels appear"),
    ]:
        large = _mask(d, 350, y, [row], 34)
        d.arrow(small.right, (150, 87), (150, y + 17), large.left)
        d.text(246, y + 3, name)
        d.text(570, y + 17, verdict, anchor="start", bold=True)
    return d


DRAWINGS = {
    "27-mask": mask,
    "27-linear-head": linear_head,
    "27-overlap": overlap,
    "27-loss": loss,
    "27-ceiling": ceiling,
    "27-skips": skips,
    "27-pyramid": pyramid,
    "27-resizing": resizing,
}
