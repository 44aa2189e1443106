"""Four classes, of which the image tells the colour and the row the age, so that neither is enough."""

from tests.helpers import small_vit, write_class_folders
from tests.tasks.tiny import Tiny


def make(folder):
    write_class_folders(folder, ["red", "blue"], 32)
    rows = []
    for colour in ("red", "blue"):
        for index in range(32):
            word, age = ("young", 20 + index % 3) if index % 2 else ("old", 70 + index % 3)
            rows.append(f"{colour}/{index}.png,{word} {colour},{age},{'test' if index < 4 else 'train'}")
    (folder / "cases.csv").write_text("\n".join(["file,label,age,split", *rows[1:]]))
    (folder / "new.csv").write_text("file,age\nred/0.png,21\nred/0.png,71\nblue/0.png,21\n")

    expected = ["young red", "old red", "young blue"]
    return Tiny(
        data=folder / "cases.csv",
        options={"recipe": "colour-cpu"},
        settings={"dim": 24, "depth": 1, "batch_size": 16, "learning_rate": 0.03},
        epochs=16,
        body=lambda: small_vit(num_classes=0),
        score="accuracy",
        good=1.0,
        inputs=[folder / "new.csv"],
        is_right=lambda results: [result.predictions[0].label for result in results] == expected,
        independent=False,  # Its reducer has BatchNorm and dropout.
    )
