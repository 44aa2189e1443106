"""Exercise -> rows of (text in its solution's file, the mistake typed over it, words of the hint)."""

MISTAKES = {
    "to_feature_map": [
        ("-rows * columns :", ": rows * columns", "come last"),
        ("-rows * columns :", "1:", "Registers may follow"),
        ("b (rows columns) dim", "b (columns rows) dim", "column by column"),
        ("return rearrange(", "return patches.reshape(len(patches), -1, rows, columns)  # (", "reshape alone"),
    ],
    "mean_iou": [
        ("(both / union)", "(2 * both / (union + both))", "This is Dice"),
        ("(both / union)", "(both / union.clamp(min=1))", "count as 0"),
        ("nanmean()", "mean()", "leave it out"),
        ("(both / union)", "(both / union)[matrix.sum(dim=1) > 0]", "only in the prediction"),
        (
            "    counted = truth",
            "    if len(truth) > 1:\n"
            "        return sum(mean_iou(a[None], b[None], classes) for a, b in zip(truth, predicted)) / len(truth)\n"
            "    counted = truth",
            "pixels together",
        ),
    ],
    "soft_dice": [
        ("p * (mask != 255)", "p", "still in the sum"),
        ("return (2 * (p", "return 1 - (2 * (p", "the loss"),
        (" + 1) / (p.sum() + y.sum() + 1)", ") / (p.sum() + y.sum())", "above the line"),
        ("mask == 1", "mask > 0", "only where the mask is 1"),
    ],
    "shift_both": [
        (":pixels] = 255", ":pixels] = 0", "not known to be background"),
        ("    image[:, :, :pixels] = 0\n    mask[:, :pixels] = 255\n", "", "come back in"),
    ],
    "resize_mask_bug": [
        (
            "return torch.tensor(",
            "return torch.nn.functional.interpolate(mask[None, None].float(), (height, width))[0, 0]  # (",
            "has moved",
        )
    ],
}  # fmt: skip
