"""Small tables of plain images, for the tasks that learn from a table."""

import csv

import numpy as np
from PIL import Image


def write_table(folder, header, rows, colours=None, name="table.csv"):
    """Each row gets an image, 0.png and so on, of its colour (from 0 to 1 in each channel) with a little noise."""
    folder.mkdir(exist_ok=True)
    chance = np.random.default_rng(0)
    for index in range(len(rows)):
        colour = chance.random(3) if colours is None else np.array(colours[index])
        pixels = 220 * colour + chance.uniform(0, 30, (8, 8, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{index}.png")
    with (folder / name).open("w", newline="") as file:
        csv.writer(file).writerows([["image", *header], *([f"{n}.png", *row] for n, row in enumerate(rows))])
    return folder / name
