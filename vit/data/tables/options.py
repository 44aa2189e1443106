"""What a user can say about a table, and what a job needs from it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from vit.files import PathLike

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")  # of the tables that can be read

# What a row says of its image: one class, any number of labels, or numbers. Pretraining needs none.
LabelKind = Literal["classes", "labels", "measurements", "none"]

# PAD-UFES-20's 21 clinical fields. `biopsed` is not among them: a biopsy follows from the diagnosis.
PAD_FIELDS = (
    "age", "background_father", "background_mother", "bleed", "cancer_history", "changed", "diameter_1",
    "diameter_2", "drink", "elevation", "fitspatrick", "gender", "grew", "has_piped_water", "has_sewage_system",
    "hurt", "itch", "pesticide", "region", "skin_cancer_history", "smoke",
)  # fmt: skip
PRESETS: dict[str, dict[str, Any]] = {
    "pad-ufes-20": {
        "image_column": "img_id",
        "label_column": "diagnostic",
        "group_column": "patient_id",
        "feature_columns": PAD_FIELDS,
    }
}


@dataclass(frozen=True)
class TableOptions:
    images: PathLike | None = None  # the folder in which the images are; by default the table's
    image_column: str | None = None
    label_column: str | None = None  # or several, with commas between them
    group_column: str | None = None  # "none" for no groups
    feature_columns: Sequence[str] | None = None  # empty for the images alone
    exclude_columns: Sequence[str] | None = None  # These are no features, whatever else says so.
    split_column: str | None = None  # "none" if no column holds the splits
    # A run that was started with version 1 of run.json reads its table or folder by that version's rules.
    version_1: bool | None = None
    resumed: bool | None = None  # A run's groups are settled when it starts, and not asked about again.
    are_classes: bool | None = None  # The user says that the labels are classes, whatever they look like.

    @classmethod
    def take(cls, settings: dict[str, Any]) -> Self:
        """Remove the table's options from `settings`. What they leave open, `preset` fills in."""
        preset = settings.pop("preset", None)
        if preset is not None and preset not in PRESETS:
            raise ValueError(f"unknown preset {preset!r}: choose from {', '.join(PRESETS)}")
        given = {field.name: settings.pop(field.name, None) for field in fields(cls)}
        for option in ("feature_columns", "exclude_columns"):
            if isinstance(text := given[option], str):
                given[option] = [] if text.lower() == "none" else [name.strip() for name in text.split(",")]
        if isinstance(given["label_column"], list | tuple):
            given["label_column"] = ",".join(given["label_column"])
        return cls(**given).or_else(PRESETS.get(preset, {}))

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any], function: str) -> Self:
        """The same for a function that takes no other settings."""
        options = cls.take(keywords)
        if keywords:
            raise TypeError(f"{function}() has no option {', '.join(keywords)}")
        return options

    def or_else(self, defaults: dict[str, Any]) -> Self:
        return replace(
            self, **{name: value for name, value in defaults.items() if getattr(self, name) is None}
        )

    def column_names(self) -> dict[str, str | None]:
        names = ("image_column", "label_column", "group_column", "split_column")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class TableNeeds:
    features: bool = False  # read the feature columns too
    may_lack_features: bool = False  # A table that has none will do as well.
    could_use_features: bool = False  # None is read, and the user is told how to have them read.
    numbers: Sequence[str] | None = None  # the features that a trained model takes as numbers
    classes: Sequence[str] = ()  # those of a trained model, whose spelling the labels take
    # A table that is only scored may lack the run's group and split columns, and a row may lack its group.
    only_scored: bool = False
    validation: bool = True  # if not, the rows that are marked for validation join the training rows
    labels: LabelKind = "classes"


IMAGES_AND_LABELS = TableNeeds()
