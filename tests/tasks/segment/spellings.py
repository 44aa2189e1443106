"""One drawing of class numbers, saved in the ways that people save masks."""

import numpy as np
from PIL import Image

from vit.tasks.segment.data.opening import open_segmentation

# In the order of their values, so that classes without names keep their numbers.
COLOURS = np.array([(0, 0, 0), (0, 0, 255), (0, 200, 0), (255, 0, 0), (255, 255, 0)], np.uint8)


def drawing(classes=2, seed=0, size=(48, 64)):
    """A disc for each class, on a background."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(size)
    class_map = np.zeros(size, np.uint8)
    for number in range(1, classes):
        row, column = random.uniform(0.25, 0.75) * size[0], number / classes * size[1]
        class_map[np.hypot(rows - row, columns - column) < 0.2 * size[0]] = number
    return class_map


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours.tobytes())
    return image


def own_palette(class_map):
    """Its order differs from drawing to drawing."""
    order = np.roll(np.arange(len(COLOURS)), int(class_map.flat[0]) + int(class_map.sum()))
    return with_palette(np.argsort(order)[class_map], COLOURS[order])


def in_alpha(class_map, level):
    return Image.fromarray(np.dstack([np.full((*class_map.shape, 3), level, np.uint8), class_map * 255]))


MANY = {
    "numbers": Image.fromarray,
    "levels": lambda classes: Image.fromarray(classes * 60),
    "levels as RGB": lambda classes: Image.fromarray(classes * 60).convert("RGB"),
    "16 bits": lambda classes: Image.fromarray(classes.astype(np.uint16) * 1000),
    "palette": lambda classes: with_palette(classes, COLOURS),
    "own palette": own_palette,
    "RGB": lambda classes: Image.fromarray(COLOURS[classes]),
    "RGBA": lambda classes: Image.fromarray(COLOURS[classes]).convert("RGBA"),
    "overlay": lambda classes: Image.fromarray(np.dstack([COLOURS[classes], (classes > 0) * np.uint8(100)])),
}
TWO = {
    "0/1": Image.fromarray,
    "0/255": lambda classes: Image.fromarray(classes * 255),
    "1 bit": lambda classes: Image.fromarray(classes > 0),
    "0/65535": lambda classes: Image.fromarray(classes.astype(np.uint16) * 65535),
    "white in RGB": lambda classes: Image.fromarray(classes * 255).convert("RGB"),
    "grey with alpha": lambda classes: Image.fromarray(classes * 255).convert("LA"),
    "blue": MANY["RGB"],
    "palette": MANY["palette"],
    "white first": lambda classes: with_palette(1 - classes, np.array([[255] * 3, [0] * 3], np.uint8)),
    "black in alpha": lambda classes: in_alpha(classes, 0),
    "white in alpha": lambda classes: in_alpha(classes, 255),
}


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def write_set(root, masks, suffix=".png", **options):
    for number, mask in enumerate(masks):
        save(root / f"images/{number:03}.bmp", Image.new("L", mask.size, number))
        save(root / f"masks/{number:03}{suffix}", mask, **options)
    return root


def opened(root, *model):
    """The truths of the train split, and all that was said."""
    notes = []
    return list(open_segmentation(root, notes.append, *model)["train"].annotations), "\n".join(notes)


def assert_read_as(truths, class_maps):
    assert len(truths) == len(class_maps)
    for truth, class_map in zip(truths, class_maps):
        np.testing.assert_array_equal(truth.read(), class_map, strict=True)
        assert truth.present() == set(np.unique(class_map).tolist()) - {255}
