"""The map of the whole ViT, and the small copy that shows each lesson where it is."""

from functools import partial
from itertools import pairwise

from tutorials.drawings.kit import (
    ATTENTION,
    CLASS,
    FADED,
    GREY,
    MLP,
    PLAIN,
    POSITION,
    TOKEN,
    Colour,
    Drawing,
)

WHOLE_MODEL = "patches positions attention mlp blocks head"

# Lesson: the parts of the map that it is about, and what it does there.
PLACES = {
    1: ("patches", "the photo becomes tokens"),
    2: ("positions", "the tokens learn where they are"),
    3: ("attention", "one head of self-attention"),
    4: ("attention", "twelve heads side by side"),
    5: ("mlp", "each token works on what it has gathered"),
    6: ("blocks head", "the parts become a model"),
    7: (WHOLE_MODEL, "every weight is learned from examples"),
    8: ("attention blocks", "what a trained model does inside"),
    9: ("head", "a new head on trained blocks"),
    10: ("patches mlp head", "three ways to learn from fewer images"),
    11: ("patches blocks", "tokens of more than one size"),
    12: ("attention", "cheaper attention for many tokens"),
    13: ("attention blocks", "more blocks that still learn"),
    14: ("positions attention", "other ways to tell a token where it is"),
    15: ("attention mlp blocks", "fewer tokens and fewer weights"),
    16: ("head", "a table joins the image before the head"),
    17: ("attention", "what attention costs on a GPU"),
    18: ("attention mlp", "the kind of program that runs every layer"),
    19: ("attention", "the sums and products inside attention"),
    20: ("attention", "attention as one kernel"),
    21: ("attention", "a kernel for any number of tokens"),
    22: ("attention", "the gradients of attention"),
    23: ("attention", "gradients for any number of tokens"),
    24: ("mlp", "a kernel for the depthwise MLP"),
    25: ("attention", "the same kernel, made faster"),
    26: (WHOLE_MODEL, "your kernel runs in your model"),
    27: ("patches head", "from the patch tokens back to pixels"),
    28: ("head", "every patch token proposes a box"),
    29: ("head", "an embedding in place of a class"),
    30: ("patches positions", "groups of points take the place of patches"),
    31: ("patches positions attention mlp blocks", "all but the head learns with no labels"),
}


def whole_map() -> Drawing:
    d = Drawing(
        500,
        "A Vision Transformer. A photo is cut into patches, and each becomes a token. A class token and "
        "positions are added. Twelve blocks of self-attention and MLP follow, and a head names the class.",
    )
    columns = [205 + 42 * number for number in range(10)]  # the class token's, then nine patches'
    left, width, middle = 186, 416, 394

    def row_of_tokens(y: float, with_class: bool = True) -> None:
        for number, x in enumerate(columns):
            if number or with_class:
                d.grid(x - 14, y, 1, 4, (7, 14), TOKEN if number else CLASS)

    def beside(y: float, lesson: str, shape: str) -> None:
        d.text(618, y - 8, lesson, size=13, anchor="start", bold=True)
        d.note(618, y + 9, shape, anchor="start")

    photo = d.photo(28, 22, 108, cuts=3)
    d.note(82, 153, "3 × 112 × 112\n(9 of 49 patches drawn)")
    d.arrow((photo.right[0] + 6, 40), (224, 40))
    for number, x in enumerate(columns[1:]):
        d.patch(x - 16, 24, 32, *divmod(number, 3), cuts=3)
        d.arrow((x, 58), (x, 72))
        d.arrow((x, 102), (x, 116))
    d.box(left + 42, 72, width - 42, 30, "Patch embedding: one linear layer for every patch", TOKEN)
    beside(87, "Lesson 1", "49 tokens of 768")

    row_of_tokens(117)
    d.text(columns[0] - 4, 92, "class\ntoken", CLASS, size=12, bold=True)
    for number, x in enumerate(columns):
        d.text(x, 141, "+", POSITION)
        d.matrix(x - 14, 151, [["p" + "₀₁₂₃₄₅₆₇₈₉"[number]]], (28, 18), POSITION)
        d.arrow((x, 171), (x, 192))
    beside(146, "Lesson 2", "with positions: 50 × 768")

    d.frame(left - 10, 193, width + 20, 158)
    d.text(164, 272, "12 blocks, each with\nits own weights", size=14, anchor="end", bold=True)
    d.note(164, 302, "Lesson 6", anchor="end")
    d.box(left, 203, width, 72, colour=ATTENTION)
    for start in columns:
        for end in columns:
            d.add("line", x1=start, y1=228, x2=end, y2=268, stroke=ATTENTION.line, opacity=0.3)
    d.text(middle, 216, "Self-attention: every token gathers from every token")
    beside(239, "Lessons 3 and 4", "12 heads: 50 × 768")
    for x in columns:
        d.arrow((x, 275), (x, 291))
        d.box(x - 19, 291, 38, 30, "MLP", MLP, size=12)
        d.arrow((x, 351), (x, 372))
    d.note(middle, 336, "the same MLP works on each token alone")
    beside(306, "Lesson 5", "50 × 768")

    row_of_tokens(373)
    d.note(415, 401, "only the class token goes on")
    head = d.box(left - 31, 428, 100, 40, "Head", CLASS)
    d.arrow((columns[0], 388), head.top, colour=CLASS)
    d.arrow(head.right, (300, 448))
    for number, (name, share) in enumerate([("house", 0.9), ("barn", 0.07), ("tree", 0.02)]):
        y = 428 + 20 * number
        d.text(352, y, name, size=13, anchor="end")
        d.grid(360, y - 7, 1, 1, (200 * share, 14), CLASS)
        d.note(366 + 200 * share, y, f"{share:.0%}", anchor="start")
    beside(448, "Lesson 6", "1,000 classes")
    return d


def you_are_here(lesson: int) -> Drawing:
    parts, subject = PLACES[lesson]
    d = Drawing(140, f"The map of the ViT. You are here: {subject}.")

    def lit(part: str, colour: Colour) -> Colour:
        return colour if part in parts.split() else FADED

    d.text(20, 21, f"You are here: {subject}", anchor="start", bold=True)
    d.frame(352, 40, 266, 86, "One of 12 blocks", lit("blocks", PLAIN))
    stops = [
        d.photo(20, 63, 52),
        d.box(98, 66, 100, 46, "Patch\nembedding", lit("patches", TOKEN)),
        d.box(224, 66, 108, 46, "Class token\nand positions", lit("positions", POSITION)),
        d.box(368, 66, 120, 46, "Self-attention", lit("attention", ATTENTION)),
        d.box(514, 66, 88, 46, "MLP", lit("mlp", MLP)),
        d.box(646, 66, 94, 46, "Head", lit("head", CLASS)),
    ]
    for one, following in pairwise(stops):
        d.arrow(one.right, following.left, colour=GREY)
    return d


DRAWINGS = {"00-map": whole_map} | {f"{lesson:02}-map": partial(you_are_here, lesson) for lesson in PLACES}
