"""Exercise -> rows of (text in its solution's file, the mistake typed over it, words of the hint)."""

MISTAKES = {
    "mean_embeddings": [
        ("directions = F.normalize(embeddings)", "directions = embeddings", "a long one counts for more"),
        ("F.normalize(torch.stack(means))", "torch.stack(means)", "scale it again"),
    ],
    "name_or_unknown": [
        ("F.normalize(embeddings) @", "embeddings @", "only if both vectors"),
        ("torch.where(best >= threshold, individuals, -1)", "individuals", "always the most similar"),
    ],
    "jigsaw_order": [
        ("torch.arange(1, count + 1)", "torch.arange(count)", "from 1"),
        ("roll(-shift)", "roll(shift)", "first ones to the end"),
        ("shifted.view(2, -1).T.flatten()", "shifted", "Interleave"),
    ],
    "first_match_bug": [
        ("(cameras != camera) | (identities != identity)", "torch.ones_like(cameras).bool()", "nothing is removed"),
    ],
    "nearest_negative_bug": [
        ("row.masked_fill(~is_negative, torch.inf)", "(row * is_negative)", "hidden by a 0"),
    ],
}  # fmt: skip
