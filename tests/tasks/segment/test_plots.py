import numpy as np
import pytest

from tests.tasks.segment.painters import PerPixel, brightest_channel, noise, painted, split_of
from vit.files import save_figure
from vit.tasks.segment.legend import IGNORE, Legend
from vit.tasks.segment.overlay import class_colours, overlay
from vit.tasks.segment.plots import MOST_IN_LEGEND, figures
from vit.tasks.segment.scoring import measure_split


def titles(figure):
    return [axes.get_title() for axes in figure.axes if axes.get_title()]


@pytest.mark.parametrize("turns", [0, 1])
def test_an_overlay_tints_and_outlines_all_but_the_background(turns):
    mask = np.rot90([[0, 1, 1, 1, IGNORE]], turns)
    photo = noise(*mask.shape)
    colours = class_colours(["background", "a"], Legend("colour", (0, 0xFF0000)))
    before, after = (np.rot90(picture, -turns)[0] for picture in (photo, overlay(photo, mask, colours)))
    red = np.array([255, 0, 0])
    assert np.abs(after - [before[0], red, (before[2] + red) / 2, red, [0, 0, 0]]).max() <= 1
    assert np.array_equal(photo, noise(*mask.shape))


def test_every_class_has_a_colour_of_its_own():
    assert len(set(class_colours([f"class {index}" for index in range(255)], None))) == 255


def test_the_best_and_the_worst_are_ranked(tmp_path):
    truths = [np.ones((10, 10)) for _ in range(5)]
    for truth, wrong in zip(truths, [5, 0, 10, 2]):
        truth[:wrong] = 2
    truths[4][:] = IGNORE
    model, split = brightest_channel(), split_of(tmp_path, [painted(np.ones((10, 10), int))] * 5, truths)
    drawn = figures(model, "test", split, measure_split(model, split))
    assert titles(drawn["best.png"]) == ["1.png\nmIoU 1.000", "3.png\nmIoU 0.400"]
    assert titles(drawn["worst.png"]) == ["2.png\nmIoU 0.000", "0.png\nmIoU 0.250"]


@pytest.mark.slow
def test_many_classes_with_any_names_are_drawn(tmp_path):
    model = PerPixel(classes=150)
    model.labels = [f"_$\\nope{{$\x1b{'long' * 30}{index}" for index in range(150)]
    split = split_of(tmp_path, [noise(30, 900)], [np.arange(27000).reshape(30, 900) % 150], ["$^$.png"])
    figure = figures(model, "test", split, measure_split(model, split))["worst.png"]
    save_figure(tmp_path / "worst.png", figure)
    assert len(figure.legends[0].get_texts()) == MOST_IN_LEGEND
