"""Small COCO and LabelMe files, written as the tools write them."""

import base64
import io
import json

import numpy as np
from PIL import ExifTags, Image

from vit.tasks.segment.data.polygons import open_polygons

HEIGHT, WIDTH = 20, 30


def box(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def filled(left, top, right, bottom, value=1):
    pixels = np.zeros((HEIGHT, WIDTH), dtype=np.uint8)
    pixels[top:bottom, left:right] = value
    return pixels


def write_image(path, size=(HEIGHT, WIDTH), orientation=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if orientation:
        exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", size[::-1]).save(path, exif=exif)
    return path


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def coco(images, ids=None, size=(HEIGHT, WIDTH)):
    """`images` maps a file name to its objects: a class, a segmentation, and perhaps a dict of more fields."""
    names = dict.fromkeys(each[0] for objects in images.values() for each in objects)
    ids = ids or {name: 7 + 3 * place for place, name in enumerate(names)}
    return {
        "images": [
            {"id": number, "file_name": name, "height": size[0], "width": size[1]}
            for number, name in enumerate(images)
        ],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "annotations": [
            {"image_id": number, "category_id": ids[name], "segmentation": segmentation, **dict(*more)}
            for number, objects in enumerate(images.values())
            for name, segmentation, *more in objects
        ],
    }


def shape(label, coordinates, kind="polygon", **more):
    return {"label": label, "points": np.reshape(coordinates, (-1, 2)).tolist(), "shape_type": kind, **more}


def labelme(name, shapes, size=(HEIGHT, WIDTH), **more):
    return {"shapes": shapes, "imagePath": name, "imageHeight": size[0], "imageWidth": size[1], **more}


def png_in_base64(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def opened(path, **options):
    """The splits, and all that was said."""
    notes = []
    return open_polygons(path, notes.append, **options), " ".join(notes)


def only_truth(path, **options):
    splits, said = opened(path, **options)
    [(_, truth)] = splits["train"]
    return truth, said


def from_coco(folder, objects, **options):
    write_image(folder / "a.jpg")
    write_json(folder / "coco.json", coco({"a.jpg": objects}))
    return only_truth(folder, **options)


def from_labelme(folder, shapes, **options):
    write_image(folder / "a.jpg")
    write_json(folder / "a.json", labelme("a.jpg", shapes))
    return only_truth(folder, **options)
