"""The explorer, in a real Chromium. What it shows is compared with `vit.trace`."""

import io
import os
import re
import shutil

import pytest
import torch
from PIL import Image
from torch import nn
from torch.testing import assert_close

import vit
from tests.helpers import scramble, small_vit
from tests.variants.families import every_family
from vit.data.images import sample_photo
from vit.explain import explain
from vit.explain.explorer.page import STAGES
from vit.model.block import Block
from vit.recording import record

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="needs Chromium on the PATH")

MARKUP = "</script><img src=x onerror=alert(1)> $data"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


class Reader:
    """A page in the browser, with the model's own steps beside it."""

    def __init__(self, page, model, photo):
        self.page = page
        self.grid = model.config.grid
        self.images = model.preprocessing(photo)[None]
        with torch.no_grad():
            self.steps = {name: step[0] for name, step in vit.trace(model, self.images).items()}

    def go(self, stage):
        self.page.locator(f'#map a[href="#{stage}"]').dispatch_event("click")
        expect(self.page.locator(f'section[data-stage="{stage}"]')).to_be_visible()

    def choose(self, layer, head=0):
        self.page.get_by_label(f"layer {layer}", exact=True).check()
        expect(self.page.locator("#map b")).to_have_text(f"layer {layer}")
        self.page.get_by_label(f"head {head}", exact=True).check()

    def point(self, action, side, row, column):
        """`action` is "hover", "click" or "tap"."""
        surface = self.page.locator(f"#{side} .surface")
        box = surface.bounding_box()
        x, y = (column + 0.5) / self.grid[1] * box["width"], (row + 0.5) / self.grid[0] * box["height"]
        getattr(surface, action)(position={"x": x, "y": y})

    def text(self, name):
        return self.page.locator(f'section:visible [data-text="{name}"]').first.text_content()

    def status(self):
        return self.page.get_by_role("status").text_content()

    def rows(self, selector):
        cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        return self.page.locator(f"{selector} tr").evaluate_all(cells)

    def assert_strip(self, name, expected, slack=0.0):
        digits = self.page.locator(f'number-strip[data-name="{name}"] .digits span')
        shown = digits.evaluate_all("spans => spans.map(span => [+span.dataset.index, span.textContent])")
        assert len(shown) == 6
        for index, text in shown:
            assert_shown(text, expected[index], slack)


def assert_shown(text, value, slack=0.0):
    """The text is the value, rounded to its digits. `slack` is for what the page computes from rounded numbers."""
    factor = 100 if text.endswith("%") else 1
    digits = text.removesuffix("%").replace("−", "-")
    half_a_digit = 0.5 * 10 ** -len(digits.partition(".")[2])
    float32_error = 1e-5 * max(1, abs(float(digits)))
    assert abs(float(digits) - factor * float(value)) <= half_a_digit + float32_error + factor * slack


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def read(browser, tmp_path):
    """Writes a page and opens it offline. An error in it, or a request from it, fails the test."""
    trouble, contexts = [], []

    def read(model, photo=None, device=None, **options):
        photo = photo or sample_photo()
        explain(model, photo, tmp_path / "page.html", **options)
        contexts.append(browser.new_context(offline=True, **device or {}))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or trouble.append(sent))
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.locator("main")).to_be_visible()
        if not isinstance(photo, Image.Image):
            photo = vit.load_image(photo, model.preprocessing)
        return Reader(page, model, photo)

    yield read
    for context in contexts:
        context.close()
    assert trouble == []


@pytest.fixture
def model():
    return scramble(small_vit(image_size=(12, 16), depth=3))


def assert_tokens_agree(reader, model, query):
    steps = reader.steps
    reader.go("patches")
    reader.assert_strip("inputs", steps["patches"][query - 1])
    reader.assert_strip("embedding", steps["patch_embed"][query - 1])
    reader.go("tokens")
    reader.assert_strip("embedded", steps["tokens"][query])
    reader.assert_strip("positions", model.pos_embed.detach()[0, query])
    reader.assert_strip("positioned", steps["positioned"][query])


def assert_block_agrees(reader, layer, head, query, key):
    steps = {name.removeprefix(f"blocks.{layer}."): step for name, step in reader.steps.items()}
    q, keys, values = steps["attn.q"][head, query], steps["attn.k"][head], steps["attn.v"][head]
    weights, scale = steps["attn.weights"][head, query], len(q) ** -0.5
    # Each of q and k is rounded by at most 0.005, which bounds the error of each product.
    product_slack = 0.005 * (q.abs() + keys[key].abs() + 0.005)

    reader.go("scores")
    reader.assert_strip("q", q)
    reader.assert_strip("k", keys[key])
    reader.assert_strip("products", q * keys[key], product_slack.max())
    assert_shown(reader.text("score"), scale * q @ keys[key], scale * product_slack.sum())

    reader.go("softmax")
    stated_error = float(reader.text("error")) / 100
    assert stated_error <= 0.01
    reader.assert_strip("weights", weights, stated_error)
    assert_shown(reader.text("weight"), weights[key], stated_error)

    reader.go("mix")
    reader.assert_strip("v", values[key])
    reader.assert_strip("mixed", weights @ values, slack=0.01)
    reader.assert_strip("mix-update", steps["attn.proj"][query])
    reader.assert_strip("mix-new", steps["after_attn"][query])

    reader.go("mlp")
    reader.assert_strip("hidden", steps["mlp.hidden"][query])
    assert int(reader.text("active")) == (steps["mlp.hidden"][query] > 0).sum()
    reader.assert_strip("mlp-update", steps["mlp.fc2"][query])
    reader.assert_strip("mlp-new", steps["after_mlp"][query])
    assert_shown(reader.text("updateLength"), steps["mlp.fc2"][query].norm())


@torch.no_grad()
def assert_prediction_agrees(reader, model):
    reader.go("prediction")
    answer, rows = reader.steps["logits"].argmax(), reader.rows("#depths")
    assert len(rows) == len(model.blocks)
    for layer, (_, label, rank, probability) in enumerate(rows):
        logits = model.head(model.norm(reader.steps[f"blocks.{layer}.after_mlp"])[0])
        assert label == model.labels[logits.argmax()].split(", ")[0]
        assert int(rank) == (logits >= logits[answer]).sum()
        assert_shown(probability, logits.softmax(dim=0)[answer])


@pytest.mark.slow
def test_every_stage_shows_the_models_numbers(read, model):
    reader = read(model)
    assert reader.page.get_by_label("layer 1").is_checked()
    assert reader.status().startswith("The patch at row 1, column 2 gives")

    reader.choose(layer=2, head=1)
    reader.point("click", "left", row=2, column=1)
    reader.point("click", "right", row=0, column=3)
    assert_tokens_agree(reader, model, query=10)
    assert_block_agrees(reader, layer=2, head=1, query=10, key=4)
    assert_prediction_agrees(reader, model)

    reader.go("compare")
    model.pos_embed.data.zero_()
    without_positions = model(reader.images)[0].detach()
    for run, logits in [(1, reader.steps["logits"]), (3, without_positions), (4, without_positions)]:
        assert_shown(reader.rows(f"#runs figure:nth-child({run})")[0][1], logits.softmax(dim=0).max())
    expect(reader.page.get_by_text("The last two agree.")).to_be_visible()


@pytest.mark.slow
@pytest.mark.hub
def test_googles_model_fits_whole_and_shows_its_numbers(read, tmp_path):
    model = vit.load("google/vit-base-patch16-224")
    reader = read(model)
    assert (tmp_path / "page.html").stat().st_size < 15e6
    expect(reader.page.locator("#layers input:enabled")).to_have_count(12)

    reader.point("click", "left", row=10, column=3)
    reader.point("click", "right", row=11, column=4)
    assert_tokens_agree(reader, model, query=144)
    for layer in range(12):
        reader.go("scores")
        reader.choose(layer, head=11 - layer)
        assert_block_agrees(reader, layer, head=11 - layer, query=144, key=159)
    assert_prediction_agrees(reader, model)


@pytest.mark.slow
def test_pointing_previews_and_the_keyboard_chooses(read, model):
    reader = read(model)
    page, status = reader.page, reader.page.get_by_role("status")
    reader.point("hover", "left", row=0, column=3)
    expect(status).to_contain_text("The patch at row 0, column 3 gives")
    page.mouse.move(0, 0)
    expect(status).to_contain_text("The patch at row 1, column 2 gives")

    page.locator("#left .surface").focus()
    for key in ["ArrowRight", "ArrowRight", "ArrowDown"]:  # The second meets the edge.
        page.keyboard.press(key)
    expect(status).to_contain_text("The patch at row 2, column 3 gives")

    # The class token as the query; past the keys; the class token as the key; the layer; the head.
    for key in ["Tab", "Enter", "Tab", "Tab", "Enter", "Tab", "ArrowLeft", "Tab", "ArrowRight"]:
        page.keyboard.press(key)
    expect(page.locator("#map b")).to_have_text("layer 0")
    share = re.fullmatch(
        r"The class token gives (\S+) of its attention to the class token\.", reader.status()
    )
    assert_shown(share[1], reader.steps["blocks.0.attn.weights"][1, 0, 0], slack=0.005)

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="A patch becomes a vector")).to_be_focused()


@pytest.mark.slow
def test_a_phone_takes_taps_and_never_scrolls_sideways(read, model):
    model.labels = [f"{index}_" + "a_long_name" * 8 for index in range(5)]
    reader = read(model, device=PHONE)
    reader.point("tap", "left", row=2, column=0)
    reader.point("tap", "right", row=0, column=1)
    assert re.fullmatch(r"The patch at row 2, column 0 gives .* row 0, column 1\.", reader.status())
    for stage in STAGES:
        reader.go(stage)
        assert reader.page.evaluate("document.documentElement.scrollWidth") == 360, stage


@pytest.mark.slow
def test_the_strongest_patch_is_the_brightest_even_if_it_is_black(read, model):
    model.patch_embed.proj.weight.data.zero_()  # so that attention is the same for any photo
    weights = vit.trace(model, torch.zeros(1, 3, 12, 16))["blocks.1.attn.weights"][0, 0, 7, 1:]
    strongest = int(weights.argmax())
    photo = Image.new("RGB", (4, 3), "white")
    photo.putpixel((strongest % 4, strongest // 4), (0, 0, 0))

    reader = read(model, photo.resize((400, 300), Image.Resampling.NEAREST))
    overlay = Image.open(io.BytesIO(reader.page.locator("#right canvas").screenshot())).convert("L")
    middles = overlay.resize((4, 3), Image.Resampling.NEAREST)
    assert torch.tensor(list(middles.tobytes())).argmax() == strongest
    assert_shown(reader.page.locator("#right .ticks span").last.text_content(), weights.max().detach(), 0.005)


def test_names_stay_text_and_lessons_are_linked_where_they_have_an_address(read, model, tmp_path):
    model.labels = [MARKUP] * 5
    photo = shutil.copy(sample_photo(), tmp_path / "&lt;b&gt; $style.jpg")
    page = read(model, photo, lesson_url={"00_overview": "../00_overview.html"}.get).page
    expect(page.locator("#verdict td").first).to_have_text(MARKUP)
    expect(page.locator("#top p")).to_contain_text("&lt;b&gt; $style.jpg, through a ViT")
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator(".lesson a")).to_have_attribute("href", "../00_overview.html")
    assert tmp_path.name not in page.content()


@pytest.mark.slow
def test_a_page_that_is_short_of_room_keeps_the_layer_asked_for(read, tmp_path):
    model = scramble(small_vit(image_size=48, depth=6))
    explain(model, sample_photo(), tmp_path / "whole.html")
    limit = 0.7 * (tmp_path / "whole.html").stat().st_size
    with pytest.warns(UserWarning, match="opens up [2-5] of the 6 layers"):
        reader = read(model, layer=4, max_mb=limit / 1e6)
    assert (tmp_path / "page.html").stat().st_size <= limit
    assert reader.page.get_by_label("layer 4").is_checked()
    expect(reader.page.get_by_text("only some of the layers")).to_be_visible()

    left_out = reader.page.locator("#layers input:disabled").first.get_attribute("aria-label")
    assert_prediction_agrees(reader, model)
    reader.page.get_by_label(left_out).check()
    reader.go("scores")
    assert reader.page.locator("#layers input:checked").is_enabled()


def assert_useful(reader):
    """No stage has a blank or a broken number, and the weights are the model's."""
    blanks = "slots => slots.filter(slot => slot.checkVisibility() && !slot.textContent).map(slot => slot.outerHTML)"
    reader.choose(layer=1, head=1)
    reader.point("click", "left", row=0, column=0)
    reader.point("click", "right", row=0, column=1)
    for stage in STAGES:
        reader.go(stage)
        assert not re.search("NaN|undefined|Infinity|null", reader.page.locator("body").inner_text()), stage
        assert reader.page.locator("[data-text]").evaluate_all(blanks) == []

    reader.go("softmax")
    first_patch = -reader.grid[0] * reader.grid[1]
    weights = reader.steps["blocks.1.attn.weights"][1, first_patch]
    stated_error = float(reader.text("error")) / 100
    assert stated_error <= 0.01
    reader.assert_strip("weights", weights, stated_error)


@pytest.mark.slow
@every_family
def test_every_family_with_attention_maps_gets_a_page(read, name, changes):
    model = scramble(vit.create(name, **changes))
    if model.no_attention_maps:
        with pytest.raises(ValueError, match="attention maps do not apply"):
            read(model)
    elif name.startswith("siglip"):  # It has no class token.
        with pytest.raises(ValueError, match=r"pools its patches: save a \.png"):
            read(model)
    else:
        assert_useful(read(model))


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{"num_classes": 0}, {"num_classes": 1}, {"channels": 1}, {"patch_overlap": 1}], ids=str
)
def test_other_settings_get_a_page(read, changes):
    assert_useful(read(scramble(small_vit(**changes))))


class OwnAttention(nn.Module):
    """It records its weights and nothing else, which is all that the manual asks for."""

    def forward(self, x):
        heads = x.unflatten(-1, (2, -1)).transpose(1, 2)
        weights = (-torch.cdist(heads, heads)).softmax(dim=-1)
        record(self, weights=weights)
        return (weights @ heads).transpose(1, 2).flatten(2)


class OwnBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.attn = OwnAttention()

    def forward(self, x, grid):
        return x + self.attn(x)


class OwnViT(vit.ViT):
    def features(self, images):
        """It pools before the norm, and looks at the images again."""
        x = self.embed(images, self.config.grid)
        for block in self.blocks:
            x = block(x, grid=self.config.grid)
        return self.norm(x.mean(dim=1)) + images.flatten(1)[:, : self.config.dim]


@pytest.mark.slow
def test_a_users_own_variant_gets_a_page(read):
    config = small_vit().config
    model = scramble(OwnViT(config, blocks=[Block(config), OwnBlock()]))
    reader = read(model)
    assert_useful(reader)
    reader.go("prediction")
    assert_shown(reader.rows("#depths")[-1][-1], reader.steps["logits"].softmax(dim=0).max())


@pytest.mark.slow
def test_the_page_reads_back_numbers_of_any_size(read, model):
    """Values in the thousands take three bytes each, and those of a thousandth get more decimals."""
    for block, factor in zip(model.blocks, [1e4, 1e-3, 1e9]):
        for parameter in block.attn.qkv.parameters():
            parameter.data[64:] *= factor
    reader = read(model)
    reader.point("click", "right", row=0, column=0)
    reader.go("mix")
    for layer in range(3):
        reader.choose(layer)
        digits = reader.page.locator('[data-name="v"] .digits span').all_text_contents()
        shown = torch.tensor([float(text.replace("−", "-")) for text in digits])
        values = reader.steps[f"blocks.{layer}.attn.v"]
        assert_close(shown, values[0, 1, :6], rtol=0, atol=0.05 * values.square().mean().sqrt())
