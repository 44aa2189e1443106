import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vit.explain.sheet import LETTERS, MOST_LINES, Tile, _wrapped, contact_sheet


def test_photos_are_whole_and_one_that_is_missing_says_so(tmp_path):
    wide = Image.new("RGB", (1024, 256))
    row = [Tile(wide, "$1 or $2"), None, Tile(np.zeros((4, 8), np.uint8)), Tile(tmp_path / "gone.png")]
    first, second, missing = contact_sheet([row]).axes
    assert [axes.images[0].get_size() for axes in (first, second)] == [(64, 256), (4, 8)]
    assert wide.size == (1024, 256) and not first.xaxis.label.get_parse_math()
    assert missing.texts and not missing.images


@given(st.text("ab/_-.", min_size=1, max_size=200))
def test_a_name_is_wrapped_and_only_a_very_long_one_loses_its_middle(name):
    lines = _wrapped(name)
    assert len(lines) <= MOST_LINES and max(map(len, lines)) <= LETTERS
    start, _, end = "".join(lines).partition("…")
    assert start == name or (
        len(name) > MOST_LINES * LETTERS and name.startswith(start) and name.endswith(end)
    )
