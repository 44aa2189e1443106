"""Every step of a forward pass, by name."""

from collections import OrderedDict

from torch import Tensor

from vit.model import Classifier
from vit.model.recorder import Recorder


def trace(model: Classifier, images: Tensor) -> OrderedDict[str, Tensor]:
    """Run the model and return its steps in order, from "patches" to "logits", each batch first.

    On any backend the logits are those of a plain call, up to rounding. Gradients are tracked as usual.
    """
    steps: OrderedDict[str, Tensor] = OrderedDict()
    model(images, Recorder(steps.__setitem__))
    return steps
