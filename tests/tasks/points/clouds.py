"""Shapes and files for the tests."""

import numpy as np

SIDES = {"ball": (1, 1, 1), "disc": (1, 1, 0.1), "rod": (0.1, 0.1, 1)}


def ellipsoid(seed, count=40, sides=(1, 0.6, 0.3)):
    points = np.random.default_rng(seed).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True) * sides


def rows(values, start="", separator=" "):
    return "".join(f"{start}{separator.join(map(str, row))}\n" for row in np.asarray(values).tolist())


def write(path, points, faces=()):
    """In the format that the name asks for."""
    path.parent.mkdir(parents=True, exist_ok=True)
    kind = path.suffix.lower()[1:]
    if kind == "npy":
        with path.open("wb") as file:
            np.save(file, points)
        return path
    counted = rows(points) + "".join(rows([[len(face), *face]]) for face in faces)
    ply = f"ply\nformat ascii 1.0\nelement vertex {len(points)}\n" + rows(
        [["x"], ["y"], ["z"]], "property float "
    )
    ply += f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    texts = {
        "xyz": rows(points),
        "off": f"OFF\n{len(points)} {len(faces)} 0\n{counted}",
        "obj": rows(points, "v ") + "".join(rows([np.add(face, 1)], "f ") for face in faces),
        "ply": ply + counted,
    }
    path.write_text(texts[kind])
    return path


def class_folders(root, count=6, pattern="{label}/{index}.npy", first_seed=0):
    """`count` balls, discs and rods."""
    for kind, (label, sides) in enumerate(SIDES.items()):
        for index in range(count):
            points = ellipsoid(first_seed + 3 * index + kind, sides=sides)
            write(root / pattern.format(label=label, index=index), points)
    return root
