"""The decoders, by the name that `--decoder` takes."""

from vit.tasks.segment.models import skips
from vit.tasks.segment.models.parts import Decoder

DECODERS: dict[str, type[Decoder]] = {
    "skips": skips.SkipDecoder,
}
