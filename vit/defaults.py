"""The pretrained models that are used when none is named. Nothing is imported, so `vit --help` can show them."""

# It knows ImageNet's 1,000 classes: for `vit predict`, `vit explain` and the course.
DEFAULT_CLASSIFIER = "google/vit-base-patch16-224"

# It has no head, but good features for most photos: for `vit train`, `crossval`, `audit`, `embed` and `similar`.
DEFAULT_BACKBONE = "facebook/dinov2-small"
