"""Exercise -> rows of (text in its solution's file, the mistake typed over it, words of the hint)."""

MISTAKES = {
    "noise_in_squares": [
        (".repeat_interleave(2, dim=1).repeat_interleave(2, dim=2)", ".repeat(1, 2, 2)", "where it stands"),
        (".repeat_interleave(2, dim=1).repeat_interleave(2, dim=2)", ".repeat_interleave(4, dim=2)", "no square"),
        (".flatten(start_dim=1)", "", "one row for each image"),
    ],
    "normalise_patches": [
        ("dim=2, keepdim", "dim=1, keepdim", "its own pixels"),
        (".sqrt()", "", "square root of the variance"),
        ("var(dim=2,", "var(dim=2, correction=0,", "one less"),
        ("(variance + 1e-6).sqrt()", "(variance.sqrt() + 1e-6)", "under the square root"),
        (" + 1e-6", "", "A flat patch"),
    ],
    "pixels_read": [
        (" - is_visible.sum() * size**2", "", "own pixels too"),
        ("- overlap, 0)", "- overlap, -overlap)", "starts below 0"),
        ("is_read.sum()", "is_visible.sum() * (size + 2 * overlap) ** 2", "may share pixels"),
    ],
    "restore_order_bug": [("restored[order]", "restored[:]", "still in the noise's order")],
    "hidden_loss_bug": [
        (" / is_hidden.sum(dim=1)", "", "their mean is wanted"),
        ("/ is_hidden.sum(dim=1)", "/ is_hidden.sum()", "each image's own number"),
    ],
}  # fmt: skip
