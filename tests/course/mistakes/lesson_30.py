"""Exercise -> rows of (text in its solution's file, the mistake typed over it, words of the hint)."""

MISTAKES = {
    "chamfer_distance": [
        (".square().sum(dim=2)", ".norm(dim=2)", "Square each"),
        (").mean()", ").sum()", "not sums"),
        (" + squared.amin(dim=0).mean()", "", "other direction"),
        (".square().sum(dim=2)", ".square().sum(dim=2) / 2", "do not halve"),
    ],
    "vector_mix": [
        ("softmax(dim=1)", "softmax(dim=-1)", "over the neighbours"),
        ("scores.softmax(dim=1)", "scores", "a softmax first"),
        ("values).sum(dim=1)", "values).mean(dim=1)", "not the mean"),
    ],
    "normalise_bug": [
        ("radii.amax(dim=1, keepdim=True)", "centred.abs().amax(dim=(1, 2), keepdim=True)", "fills a cube"),
        ("radii.amax(dim=1, keepdim=True)", "radii.max()", "its own scale"),
    ],
    "spread_out_bug": [
        ("distances[taken].amin(dim=0)", "distances[taken[-1]].index_fill(0, torch.tensor(taken), -1)", "the latest"),
        ("[taken].amin(dim=0)", "[taken].amax(dim=0).index_fill(0, torch.tensor(taken), -1)", "its farthest centre"),
    ],
}  # fmt: skip
