"""The run folders of earlier versions, lifted to today's form. This file describes the past, so it rarely changes."""

from typing import Any


def lift_plan(stored: dict[str, Any]) -> dict[str, Any]:
    """From version 1 of run.json, which knew two tasks and named neither, to version 2."""
    lifted = dict(stored)
    options = {name: lifted.pop(name, None) for name in ("teacher", "fusion")}
    lifted["options"] = {name: value for name, value in options.items() if value}
    lifted["task"] = "fuse" if options["fusion"] else "classify"
    lifted["groups_in_fingerprints"] = False
    lifted.setdefault("columns", {})

    # A model that was built from a name was always told its channels, and a name never has a slash.
    model = stored["model"]
    is_from_a_name = model is None or ("channels" in stored["recipe"]["architecture"] and "/" not in model)
    lifted["pretrained"] = not is_from_a_name
    return lifted
