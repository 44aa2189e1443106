"""The decoders, by the name that `--decoder` takes."""

from vit.tasks.segment.models import segformer, segmenter, setr, skips, swin_unet, transunet, unetr
from vit.tasks.segment.models.parts import Decoder

DECODERS: dict[str, type[Decoder]] = {
    "skips": skips.SkipDecoder,
    "linear": segmenter.LinearDecoder,
    "mask": segmenter.MaskTransformer,
    "setr-naive": setr.NaiveDecoder,
    "setr-pup": setr.ProgressiveDecoder,
    "setr-mla": setr.MultiLevelDecoder,
    "transunet": transunet.TransUNetDecoder,
    "swin-unet": swin_unet.SwinUnetDecoder,
    "unetr": unetr.UNETRDecoder,
    "segformer": segformer.SegFormerDecoder,
}
