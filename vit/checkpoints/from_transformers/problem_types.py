"""transformers' `problem_type`, which says what the outputs of its classification models mean."""

from typing import Any

TASK_OF = {
    "single_label_classification": "classify",
    "multi_label_classification": "multilabel",
    "regression": "regress",
}


def task_in(settings: dict[str, Any], outputs: int) -> str | None:
    """The task that gives the numbers of transformers' pipeline, or None for the default."""
    problem = settings.get("problem_type")
    if not outputs:
        return None
    if problem is not None and problem not in TASK_OF:
        raise ValueError(f"unsupported problem_type {problem!r}: supported are {', '.join(TASK_OF)}")
    if outputs == 1 and problem != "regression":  # A softmax of one logit would always be 100%.
        return "multilabel"
    return None if problem is None else TASK_OF[problem]
