"""Solutions pass, blanks fail, and a solution with a usual mistake typed into it gets that mistake's hint."""

import ast
import os
import shutil
from pathlib import Path

import pytest

from vit.course.checking import EXERCISES, check

TUTORIALS = Path(__file__).parents[2] / "tutorials"
SCALE = " / q.shape[-1] ** 0.5"
KEY_MASK = 'tl.where(rows[None, :] < tokens, scores, float("-inf"))'

# function -> (text in its solution's file, the mistake, words of the hint)
MISTAKES = {
    "count_patches": [(" * (width // size)", "", "one side")],
    "patchify": [
        ("(c y x)", "(y x c)", "channel, row, column"),
        ("return rearrange(", "return images.reshape(len(images), -1, 3 * size**2)  # ", "strips"),
    ],
    "embed": [(" + bias", "", "bias is missing")],
    "make_tokens": [
        ("[cls_token.expand(len(patches), -1, -1), patches]", "[patches, cls_token.expand(2, -1, -1)]", "goes first"),
        (" + positions", "", "positions are missing"),
    ],
    "cosine_similarities": [(" / table.norm(dim=1, keepdim=True)", "", "dot products")],
    "resize_positions": [("torch.cat([table[:, :1], patches], dim=1)", "patches", "(1, 11, 4), got (1, 10, 4). The class")],
    "softmax": [("dim=-1", "dim=0", "wrong axis"), (" - scores.amax(dim=-1, keepdim=True)", "", "overflows")],
    "attention_weights": [
        (SCALE, "", "scale is missing"),
        ("softmax(dim=-1)", "softmax(dim=0)", "wrong axis"),
        (" ** 0.5", "", "square root"),
        (SCALE, " / 8", "only when dim is 64"),
        ("q @ k.T", "k @ q.T", "swapped"),
    ],
    "attend": [(SCALE, "", "scale is missing"), ("softmax(dim=-1)", "softmax(dim=0)", "wrong axis")],
    "split_heads": [
        ('rearrange(x, "b n (h d) -> b h n d", h=heads)', "x.reshape(len(x), heads, x.shape[1], -1)", "split wrongly"),
        ("b n (h d) ->", "b n (d h) ->", "interleaved"),
    ],
    "merge_heads": [('rearrange(x, "b h n d -> b n (h d)")', "x.reshape(len(x), x.shape[2], -1)", "before you reshape")],
    "multi_head_attention": [
        ("split_heads(part, heads)", "part.reshape(len(part), heads, part.shape[1], -1)", "split wrongly"),
        (SCALE, " / (heads * q.shape[-1]) ** 0.5", "width of one head"),
        ("softmax(dim=-1)", "softmax(dim=-2)", "wrong axis"),
    ],
    "gelu": [(" / 2**0.5", "", "√2")],
    "depthwise": [
        ("rows=grid[0]", "rows=grid[1]", "swapped"),
        ("torch.cat([x[:, :1], patches], dim=1)", "patches", "class token is missing"),
        ("import rearrange", "import rearrange; rearrange = lambda x, _, rows=0: x.reshape((2, 4, 2, 3) if rows else (2, 6, 4))", "reshape alone"),
    ],
    "layer_norm": [(", correction=0", "", "n - 1")],
    "block": [
        ("x + ", "", "residual connections are missing"),
        ("x + attention(norm1(x))\n    return x + mlp(norm2(x))", "norm1(x + attention(x))\n    return norm2(x + mlp(x))", "post-norm"),
        ("x + attention(norm1(x))\n    return x +", "norm1(x) + attention(norm1(x))\n    return norm2(x) +", "before the norm"),
    ],
    "cross_entropy": [(".mean()", ".sum()", "not the sum"), ("-logits", "logits", "sign")],
    "training_step": [("optimizer.zero_grad()", "", "zero_grad"), ("optimizer.step()", "", "did not change")],
    "rollout": [
        ("(weights + identity) / 2 @ flow", "flow @ (weights + identity) / 2", "wrong order"),
        ("(weights + identity) / 2", "weights", "residual connection"),
    ],
    "mean_distance": [
        (" * patch_size", "", "in patches"),
        ("    return (weights", "    distances = (rows[:, None] - rows).abs() + (columns[:, None] - columns).abs()\n    return (weights", "straight-line"),
    ],
    "attention_flops": [("2 * (2", "(2", "half")],
    "least_seconds": [("max(bytes_moved / bytes_per_second,", "(bytes_moved / bytes_per_second +", "overlap")],
    "whole_speedup": [("1 / (", "(", "inverse")],
    "padded_attention": [("< tokens", ">= 0", "padded keys"), (SCALE, "", "scale is missing")],
    "softmax_kernel": [
        ('other=float("-inf")', "other=0.0", "loaded as 0"),
        (', mask=real, other=float("-inf")', "", "without a mask"),
        ("tl.sum(powers), mask=real", "tl.sum(powers)", "outside its output"),
        ("tl.program_id(0) * columns + offsets", "offsets", "never written"),
        ("@triton.jit", "", "@triton.jit"),
        ("tl.max(x)", "tl.max(y)", "line 12: NameError"),
    ],
    "attention_kernel": [
        (KEY_MASK, "scores", "padded keys"),
        (" * scale", "", "scale is missing"),
        ("axis=1, keep_dims=True", "axis=0, keep_dims=True", "wrong axis"),
    ],
    "absorb": [(" * (row_max - new_max).exp() +", " +", "must shrink")],
    "tiled_attention": [
        (" * (row_max - new_max).exp()[:, None]", "", "but not the output"),
        ("(row_max - new_max).exp()", "torch.ones_like(new_max)", "Both the sum and the output"),
    ],
    "online_kernel": [
        ('tl.where(tl.trans(keys) < tokens, scores, float("-inf"))', "scores", "padded keys"),
        ("out * shrink", "out", "but not the output"),
    ],
    "softmax_backward": [(" - delta", "", "δ is missing"), ("dim=-1, keepdim", "dim=0, keepdim", "wrong axis")],
    "attention_backward": [("v.T) * scale", "v.T)", "missing from dQ and dK"), (" - delta", "", "δ is missing")],
    "backward_kernel": [(KEY_MASK, "scores", "padded keys"), ("delta) * scale", "delta)", "missing from dQ and dK")],
    "distillation_loss": [("temperature**2 * ", "", "τ² is missing"), ("log_p.exp() * (log_p - log_q)", "log_q.exp() * (log_q - log_p)", "swapped")],
    "windows": [("return rearrange(", "return x.reshape(-1, size**2, x.shape[3])  # ", "strips")],
    "factorised_attention": [("softmax(dim=0)", "softmax(dim=1)", "wrong axis")],
    "mix_heads": [("weight @", "weight.T @", "transposed")],
    "relative_index": [("(2 * side - 1)", "side", "skip that many"), ("return (y", "y, x = -y, -x\n    return (y", "key − query")],
    "rotate": [("angles.sin()", "-angles.sin()", "clockwise")],
    "merge_two": [("(size_a * a + size_b * b) / (size_a + size_b)", "(a + b) / 2", "weighted by size")],
    "cut_units": [(".sort().values", "", "order of score")],
    "standardise": [("train.", "held_out.", "their own mean"), ("train.", "torch.cat([train, held_out]).", "in the mean")],
    "metablock": [("repeat_interleave(32, dim=1)", "repeat(1, 32)", "32 neighbours")],
    "balanced_accuracy": [("right[labels == label]", "right", "plain accuracy")],
    "leaked_share": [("patients[held_out], patients[~held_out]", "patients[~held_out], patients[held_out]", "training rows")],
}  # fmt: skip
BY_NAME = {exercise.name: exercise for exercise in EXERCISES}


@pytest.mark.parametrize(
    "name, right, wrong, hint",
    [
        pytest.param(
            name, *row, id=f"{name}: {row[2]}", marks=[pytest.mark.triton] if name.endswith("_kernel") else []
        )
        for name, rows in MISTAKES.items()
        for row in rows
    ],
)
def test_a_usual_mistake_gets_its_hint(name, right, wrong, hint, tmp_path, monkeypatch):
    filename = f"{BY_NAME[name].file}.py"
    source = (TUTORIALS / "solutions" / filename).read_text(encoding="utf-8")
    assert right in source
    (tmp_path / filename).write_text(source.replace(right, wrong), encoding="utf-8")
    monkeypatch.setattr("vit.course.checking.EXERCISES", [BY_NAME[name]])
    (outcome,) = check(tmp_path)
    assert outcome.state == "wrong" and hint in outcome.message


def test_exercises_solutions_and_checks_name_the_same_functions():
    def signatures(folder):
        trees = {
            path.stem: ast.parse(path.read_bytes()) for path in sorted((TUTORIALS / folder).glob("*.py"))
        }
        functions = [
            (file, node) for file, tree in trees.items() for node in tree.body if hasattr(node, "args")
        ]
        return {(file, node.name): ast.unparse(node.args) for file, node in functions}

    assert signatures("exercises") == signatures("solutions")
    assert list(signatures("solutions")) == [(exercise.file, exercise.name) for exercise in EXERCISES]
    assert MISTAKES.keys() == BY_NAME.keys()


def test_the_readmes_count_the_exercises():
    assert f"the {len(EXERCISES)} checked exercises" in (TUTORIALS.parent / "README.md").read_text(
        encoding="utf-8"
    )
    assert f"There are {len(EXERCISES)}, in" in (TUTORIALS / "README.md").read_text(encoding="utf-8")


@pytest.mark.triton
def test_solutions_pass(run_vit):
    run = run_vit("check", "--solutions", "--json")
    assert run.status == 0 and len(run.json()) == len(EXERCISES)
    assert all(row.keys() == {"exercise", "passed", "message"} and row["passed"] for row in run.json())


@pytest.mark.triton
def test_blanks_fail(tmp_path):
    """Made afresh from the solutions, since a learner's clone has answers in tutorials/exercises."""
    for path in (TUTORIALS / "solutions").glob("*.py"):
        tree = ast.parse(path.read_bytes())
        for node in tree.body:
            if isinstance(node, ast.FunctionDef):
                node.body = ast.parse("raise NotImplementedError").body
        (tmp_path / path.name).write_text(ast.unparse(tree))
    assert [outcome.state for outcome in check(tmp_path)] == ["to do"] * len(EXERCISES)


@pytest.mark.skipif("CI" not in os.environ, reason="a learner's clone has answers in it")
def test_the_exercises_are_shipped_blank(run_vit):
    run = run_vit("check", "--json")
    assert run.status == 1 and not any(row["passed"] for row in run.json())


@pytest.mark.parametrize(
    "source, message",
    [
        ("def gelu(x:\n", "SyntaxError"),
        ("", "no function gelu"),
        ("def gelu(x):\n    print('debugging')\n", "`return` missing"),
        ("def gelu(x):\n    return x[:3]\n", "Expected shape (25,), got (3,)"),
        ("def gelu(x):\n    return x.relu_()\n", "off by up to 0.17"),
        ("def gelu(x):\n    return 'x'\n", "got a str"),
        ("def gelu(x):\n    return x @ x[1:]\n", "05_mlp.py, line 2: RuntimeError"),
        ("raise SystemExit", "SystemExit"),
    ],
)
def test_a_learners_broken_file_is_explained(source, message, run_vit, tmp_path, monkeypatch):
    shutil.copytree(TUTORIALS / "solutions", tmp_path / "tutorials/exercises")
    (tmp_path / "tutorials/exercises/05_mlp.py").write_text(source)
    monkeypatch.chdir(tmp_path / "tutorials")
    run = run_vit("check", "5", "--json")
    assert run.status == 1 and message in run.json()[0]["message"]


def test_without_triton_those_exercises_say_so(run_vit, monkeypatch):
    monkeypatch.setattr("vit.course.checking.HAS_TRITON", False)
    run = run_vit("check", "10_first_kernel", "--solutions")
    assert run.status == 0 and run.out.count("needs Triton") == 2 and "1 of 3 right" in run.out
    assert "no lesson '99'" in run_vit("check", "99").err
