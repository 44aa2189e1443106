"""The models. Most are a backbone under a decoder, and each paper has one short file.

skips.py       the default: a small U around the patch tokens
setr.py        three ways to enlarge a plain ViT's map
segmenter.py   a linear head, and a token for each class
segformer.py   a decoder of linear layers, over the pyramid of mit.py
transunet.py   a U-Net around hybrid.py, which is a ResNet under a ViT
swin_unet.py   Swin, mirrored
unetr.py       skips from four depths of a ViT, and in unetr_3d.py for volumes
medt.py        two U-Nets of axial.py's attention: along columns, then along rows

base.py is what they all have, parts.py holds shared layers, and catalogue.py lists their names.
encoder_decoder.py joins any backbone to any decoder, and patch_vit.py is a ViT with no class token.
"""
