"""Exercise -> rows of (text in its solution's file, the mistake typed over it, words of the hint)."""

MISTAKES = {
    "to_feature_map": [
        ("-rows * columns :", ": rows * columns", "come last"),
        ("return rearrange(", "return patches.reshape(len(patches), -1, rows, columns)  # (", "reshape alone"),
    ],
    "mean_iou": [
        ("(both / union)", "(2 * both / (union + both))", "This is Dice"),
        ("(both / union)", "(both / union.clamp(min=1))", "count as 0"),
        ("nanmean()", "mean()", "leave it out"),
        (
            "    counted = truth",
            "    if len(truth) > 1:\n"
            "        return sum(mean_iou(a[None], b[None], classes) for a, b in zip(truth, predicted)) / len(truth)\n"
            "    counted = truth",
            "pixels together",
        ),
    ],
    "soft_dice": [("p * (mask != 255)", "p", "still in the sum"), ("return (2 * (p", "return 1 - (2 * (p", "the loss")],
    "shift_both": [(":pixels] = 255", ":pixels] = 0", "not known to be background")],
    "resize_mask_bug": [
        (
            "return torch.tensor(",
            "return torch.nn.functional.interpolate(mask[None, None].float(), (height, width))[0, 0]  # (",
            "has moved",
        )
    ],
}  # fmt: skip
