"""Names as people type them: when two are the same, and which ones name a split."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from unicodedata import normalize

from vit.data.dataset import SPLIT_NAMES

SPLIT_WORDS = SPLIT_NAMES.copy()
SPLIT_WORDS |= dict.fromkeys(
    ["trn", "treino", "treinamento", "entrenamiento", "entraînement", "apprentissage", "训练", "训练集"],
    "train",
)
SPLIT_WORDS |= dict.fromkeys(
    ["validate", "eval", "evaluation", "validação", "validación", "validierung", "验证", "验证集"],
    "validation",
)
SPLIT_WORDS |= dict.fromkeys(
    ["tst", "tests", "holdout", "heldout", "teste", "prueba", "测试", "测试集"], "test"
)
# These words say nothing more about a split: TrainSet, test_images and val2017 are train, test and val.
FILLER = (
    "(?:sets?|data(?:set)?|daten|images?|imgs?|photos?|pics?|files?|split|samples?|dir|folder"
    "|cohort|internal|external|independent)*"
)
# Clinical studies call their training cohort so. Alone, these words may mean anything.
TRAINING_COHORTS = {"development", "derivation", "discovery"}
SPLIT = re.compile(f"{FILLER}({'|'.join(SPLIT_WORDS)}){FILLER}")
# A folder with such a word in its name holds images to predict.
UNLABELLED = {"unlabelled", "unlabeled", "pred", "predict", "prediction"}
# Exports and pasting leave these behind: a NUL, a soft hyphen, spaces of no width and a byte-order mark.
INVISIBLE = re.compile("[\x00\xad\u200b\u2060\ufeff]")


def name_key(name: str) -> str:
    """It is the same for names that differ only by letter case, outer spaces or Unicode form."""
    return normalize("NFC", normalize("NFD", name).casefold()).strip()


def tidy(cell: str) -> str:
    """Pasted text brings other kinds of space and accent, and spreadsheets write 3 as 3.0."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", " ".join(normalize("NFC", cell).split()))


def value_key(cell: str) -> str:
    """It is the same for cells that mean the same, such as -1 and -1.0, or TRUE and 1. But 007 is not 7."""
    key = name_key(tidy(INVISIBLE.sub("", cell)))
    if key.startswith(("-", "−")):
        return "-" + tidy(key[1:])
    return {"true": "1", "false": "0"}.get(key, key)


def label_key(label: str) -> str:
    """A word is the same in full-width letters, or with a period after it. Single signs stay apart."""
    word = normalize("NFKC", label).removesuffix(".")
    return value_key(word if len(word) > 2 and word.replace(" ", "").isalpha() else label)


def group_key(cell: str) -> str:
    """Spreadsheets and pandas turn the id 00100 into 100. Taking them for one patient is the safe side."""
    return re.sub(r"(?<![\d.,])0+(?=\d)", "", value_key(cell))


def usual_spellings(names: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """For each name, the commonest of those that have its key. Their order changes nothing."""
    counts = Counter(names)
    usual: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], len(name), name)):
        usual.setdefault(key(name), name)
    return {name: usual[key(name)] for name in counts}


def known_spellings(names: Iterable[str], known: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """For each name, the known one that it stands for, or else itself. An exact name wins."""
    exact = set(known)
    counts = Counter(map(key, exact))
    by_key = {key(name): name for name in exact if counts[key(name)] == 1}
    return {name: name if name in exact else by_key.get(key(name), name) for name in set(names)}


def words_of(name: str) -> list[str]:
    """In lower case and without digits: "seg_TrainSet2" has seg, train and set."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+", name_key(normalize("NFKC", spaced)))


def split_named(name: str) -> str | None:
    """Which of "train", "validation" and "test" the name stands for, if any."""
    words = words_of(name)
    match = SPLIT.fullmatch("".join(words))
    if not match:
        return None
    split = SPLIT_WORDS[match[1]]
    # A study's external validation is scored at the end and chooses nothing, as a test split is.
    return "test" if split == "validation" and "external" in words else split


def splits_named(names: Iterable[str]) -> dict[str, str]:
    """The split of each name that has one. Side by side, seg_train and seg_test are splits too."""
    found = {}
    alike: dict[tuple[str, ...], dict[str, str]] = {}
    for name in names:
        words = words_of(name)
        said = [split for word in words if (split := split_named(word))]
        if split := split_named(name):
            found[name] = split
        elif len(said) == 1:
            rest = tuple(word for word in words if not split_named(word))
            alike.setdefault(rest, {})[name] = said[0]
    for family in alike.values():
        if len(set(family.values())) > 1:
            found |= family
    return found


def splits_of_paths[Key](paths: Mapping[Key, Sequence[str]]) -> dict[Key, str | None]:
    """From each path's folder names. The innermost counts, since training_data/ may hold train/ and val/."""
    splits = splits_named({name for names in paths.values() for name in names})
    return {
        key: next((splits[name] for name in reversed(names) if name in splits), None)
        for key, names in paths.items()
    }


def splits_mentioned(name: str) -> set[str]:
    """The splits that any word of the name hints at. Such a name is not clear enough to be used."""
    words = words_of(name)
    found = {split for word in words if (split := split_named(word))}
    return found | {"train"} if TRAINING_COHORTS.intersection(words) else found


def hint_at_splits(names: Iterable[str]) -> bool:
    """Whether the names hint at different splits, as "development" and "temporal validation" do."""
    return len({split for name in names for split in splits_mentioned(name)}) > 1
