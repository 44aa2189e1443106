"""The attention page, in a real Chromium."""

import os
import re
import shutil

import pytest
import torch
from PIL import Image

from tests.helpers import randomize, small_vit
from vit.explain import Look, explain

sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
LABEL = "</script><img src=x onerror=alert(1)>"


@pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="needs Chromium on the PATH")
def test_pointer_and_keyboard_show_the_models_weights(tmp_path):
    model, photo = randomize(small_vit(image_size=(12, 16))), Image.effect_noise((80, 60), 60)
    model.labels = [LABEL] * 5
    explain(model, photo, tmp_path / "page.html")
    weights = Look(model, model.preprocessing(photo)).weights()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, trouble = browser.new_context(offline=True).new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on(
            "request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request)
        )
        page.goto((tmp_path / "page.html").as_uri())

        def assert_shows(query, row_of_weights):
            status = page.get_by_role("status").text_content()
            assert status.startswith(query)
            percent = float(re.search(r"([\d.]+)%\.$", status)[1])
            assert percent == pytest.approx(100 * row_of_weights[1:].max().item(), rel=0.03, abs=0.05)
            alphas = page.evaluate("[...canvas.getContext('2d').getImageData(0, 0, 4, 3).data]")[3::4]
            shade = 235 * (1 - (row_of_weights[1:] / row_of_weights[1:].max()).sqrt())
            torch.testing.assert_close(torch.tensor(alphas).float(), shade, rtol=0, atol=6)

        assert page.locator("#label").text_content() == f"The model says: {LABEL}"
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [80, 80]
        assert_shows("The class token", weights[1, :, 0].mean(dim=0))

        box = page.locator("#query").bounding_box()
        page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 0.5 * box["height"])
        assert_shows("The patch in row 1, column 3", weights[1, :, 1 + 7].mean(dim=0))

        # To the layer, the head and the photo; the move to the right meets the edge.
        for key in ["Tab", "ArrowUp", "Tab", "End", "Tab", "Tab", "ArrowRight", "ArrowDown", "ArrowLeft"]:
            page.keyboard.press(key)
        assert_shows("The patch in row 2, column 2", weights[0, 1, 1 + 10])
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Enter")
        assert_shows("The class token", weights[0, 1, 0])
        browser.close()
    assert trouble == []
