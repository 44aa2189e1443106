"""The recipes for images with a table."""

from dataclasses import replace

from vit.tasks.classify.recipes import ClassificationRecipe

_FUSION = ClassificationRecipe(optimizer="adamw", class_weights=True, label_smoothing=0.0)

RECIPES = {
    # The first was tuned on PAD-UFES-20, and the last has Lima and Krohling's settings.
    "fusion-freeze": replace(
        _FUSION, epochs=15, most_images=300_000, batch_size=64, learning_rate=1e-2, weight_decay=3.0
    ),
    "fusion-finetune": replace(
        _FUSION, epochs=5, batch_size=32, learning_rate=5e-5, head_boost=60, warp=0.2, shift=0.05, light=0.1
    ),
    "fusion-paper": replace(
        _FUSION,
        epochs=150,
        batch_size=30,
        optimizer="sgd",
        learning_rate=1e-3,
        weight_decay=1e-3,
        plateau=10,
        patience=15,
        flip=True,
        warp=0.25,
        light=0.06,
    ),
}
