"""From a file to the points that a model takes."""

import builtins
import io
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from tests.tasks.points.clouds import ellipsoid, rows, write
from vit.tasks.points.data.formats import CloudError, read_shape
from vit.tasks.points.data.reading import read_cloud, read_clouds
from vit.tasks.points.data.resampling import candidates
from vit.tasks.points.data.shape import shape_of

POINTS = ellipsoid(0).round(3)
SIDES = np.array([4, 2, 1])
CORNERS = np.array(list(itertools.product([-1, 1], repeat=3))) * SIDES
QUADS = [[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [0, 2, 6, 4], [1, 3, 7, 5]]
XYZ = "property float x\nproperty float y\nproperty float z\n"


def assert_same_shape(path, points, faces=()):
    expected = read_shape(write(path.with_name("plain.off"), points, faces))
    for found, wanted in zip(read_shape(path), expected):
        np.testing.assert_array_equal(found, wanted)


def saved(array, **options):
    file = io.BytesIO()
    np.save(file, array, **options)
    return file.getvalue()


def test_a_cloud_is_centred_in_the_unit_sphere(tmp_path):
    star = np.array([[2, 0, 0], [-2, 0, 0], [0, 1, 0], [0, -1, 0]])
    cloud = read_cloud(write(tmp_path / "a.npy", star + 7), 8)
    assert cloud.dtype == np.float32
    assert sorted(cloud.tolist()) == sorted(2 * (star / 2).tolist())


@pytest.mark.parametrize("name", ["a.NPY", "a.xyz", "a.Ply", "a.OFF", "a.obj"])
@pytest.mark.parametrize(("scale", "place"), [(1e-200, 0), (1e200, 0), (3, [5e5, 5.4e6, 300])])
def test_format_scale_and_place_do_not_matter(name, scale, place, tmp_path):
    plain = read_cloud(write(tmp_path / "plain.npy", POINTS), 16)
    np.testing.assert_allclose(
        read_cloud(write(tmp_path / name, POINTS * scale + place), 16), plain, atol=1e-6
    )


@settings(max_examples=15, deadline=None)
@given(seed=st.integers(0, 2**32 - 1), size=st.integers(10, 300), count=st.sampled_from([4, 16, 64]))
def test_order_and_repeats_change_nothing_even_with_ties(seed, size, count, tmp_path_factory):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("order")
    points = random.integers(-3, 4, (size, 3)).astype(float)
    shuffled = random.permutation(np.concatenate([points, points[:5]]))
    shuffled[::2][shuffled[::2] == 0] = -0.0
    one, other = (read_cloud(write(folder / "a.npy", each), count) for each in (points, shuffled))
    assert one.tobytes() == other.tobytes()


@pytest.mark.parametrize("kind", ["ply", "off", "obj"])
def test_the_order_of_a_mesh_changes_nothing(kind, tmp_path):
    random = np.random.default_rng(0)
    order = random.permutation(8)
    faces = random.permutation(order.argsort()[QUADS])
    unused = [[99, 99, 99]]
    path = write(tmp_path / f"a.{kind}", [*CORNERS[order], *unused], faces)
    assert_same_shape(path, CORNERS, QUADS)


def test_a_cloud_is_the_same_alone_and_among_others(tmp_path):
    sizes = [10, 16, 20, 31, 32, 200, 300]
    files = [str(write(tmp_path / f"{size}.npy", (ellipsoid(size, size) * 9).round())) for size in sizes]
    for file, cloud in zip(files, read_clouds(files, 16)):
        np.testing.assert_array_equal(cloud, read_cloud(file, 16))


def test_a_mesh_is_sampled_by_area():
    small = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
    shape = shape_of(np.concatenate([small, 3 * small + [0, 0, 1]]), np.arange(6).reshape(2, 3))
    points = candidates(shape, 500)
    on_large = points[points[:, 2] > 0]
    assert len(on_large) == 0.9 * len(points)
    np.testing.assert_allclose(on_large.mean(axis=0), [-1 / 3, -1 / 3, 1 / 3], atol=0.03)


def test_a_mesh_a_lopsided_scan_and_a_sparse_cloud_look_alike(tmp_path):
    mesh = write(tmp_path / "box.off", CORNERS, QUADS)
    surface = candidates(read_shape(mesh), 5000)
    near_scanner = surface[:, 0] > 0.7
    scan = np.concatenate([surface[near_scanner], surface[~near_scanner][:1500]])
    sparse = read_cloud(write(tmp_path / "even.npy", surface), 200)
    clouds = [read_cloud(file, 128) for file in (mesh, write(tmp_path / "scan.npy", scan))]
    clouds.append(read_cloud(write(tmp_path / "sparse.npy", sparse), 128))
    # The box's surface in the unit sphere is 5.3, so 128 even points are about 0.2 apart.
    for one, other in itertools.permutations(clouds, 2):
        assert KDTree(one).query(other)[0].mean() < 0.1
        assert KDTree(one).query(one, 2)[0][:, 1].min() > 0.1
    assert KDTree(clouds[1]).query(clouds[0])[0].max() < 0.2  # The scan's thin side has no gap.


def test_a_stray_reading_does_not_shrink_a_scan(tmp_path):
    scan = ellipsoid(0, 300) + np.array([5e5, 5.4e6, 300])
    with_stray = read_cloud(write(tmp_path / "a.npy", [*scan, [0, 0, 0]]), 32)
    np.testing.assert_allclose(with_stray, read_cloud(write(tmp_path / "b.npy", scan), 32), atol=1e-6)


COLOURED = np.hstack([POINTS, np.full((40, 3), 200)])
NUMBERED = np.hstack([np.arange(40)[:, None], POINTS])
SPELLINGS = {
    "comments.xyz": "# 40 points at 1 2 3\n\n" + rows(POINTS[:9]) + "# more\n" + rows(POINTS[9:]),
    "count.xyz": "40\n" + rows(COLOURED, separator="\t"),
    "cloudcompare.xyz": "//X Y Z R G B\n" + rows(COLOURED),
    "named.xyz": "id, X (mm), Y (mm), Z (mm)\n" + rows(NUMBERED, separator=", "),
    "excel.xyz": "\ufeffx;y;z\r\n"
    + rows(POINTS, separator=";").replace(".", ",").replace("\n", "\r\n")
    + ";;",
    "pandas.xyz": "0,1,2\n" + rows(POINTS, separator=","),
    "labelled.xyz": "name,x,y,z\n" + rows(POINTS, "tree,", ","),
    "commas.xyz": rows(POINTS).replace(".", ","),
    "quoted.xyz": '"x","y","z"\n' + rows(POINTS, '"', '","').replace("\n", '"\n'),
    "modelnet.off": "OFF40 0 0\n" + rows(POINTS),
    "coloured.off": "# by hand\nCOFF\n\n40 0 0\n" + rows(COLOURED),
    "tabs.obj": "# é\n" + rows(COLOURED, " v\t", "\t").replace("\n", " # a point\r\n"),
    "capitals.ply": f"ply\r\nformat ascii 1.0\ncomment é\n\nelement vertex 40\n{XYZ.upper()}end_header\r\n"
    + rows(POINTS),
    "numbered.ply": f"ply\nformat ascii 1.0\nelement vertex 40\nproperty int id\n{XYZ}end_header\n"
    + rows(NUMBERED),
    "binary.ply": f"ply\nformat binary_big_endian 1.0\nelement vertex 40\n{XYZ}end_header\n".replace(
        "float", "double"
    ).encode()
    + POINTS.astype(">f8").tobytes(),
    "coloured.npy": saved(COLOURED),
    "axes.npy": saved(POINTS.T),
    "batch.npy": saved(POINTS[None]),
    "fields.npy": saved(np.rec.fromarrays(NUMBERED.T, names="id,x,y,z")),
}


def with_contents(path, contents):
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_cloud_may_be_spelt_in_many_ways(name, tmp_path):
    assert_same_shape(with_contents(tmp_path / name, SPELLINGS[name]), POINTS)


def test_an_obj_counts_back_from_each_face(tmp_path):
    text = "".join(
        f"o side\nusemtl {quad}\n{rows(CORNERS[quad], 'v ')}f -4/1 -3/1 -2/1 -1/1\n" for quad in QUADS
    )
    assert_same_shape(with_contents(tmp_path / "a.obj", text), CORNERS, QUADS)


def test_materials_and_textures_are_not_opened(tmp_path, monkeypatch):
    obj, ply = (write(tmp_path / name, CORNERS, QUADS) for name in ("a.obj", "a.ply"))
    read_shape(obj)  # trimesh opens files of its own when it is imported.
    obj.write_text("mtllib other.mtl\nusemtl red\n" + obj.read_text())
    ply.write_text(ply.read_text().replace("element", "comment TextureFile other.png\nelement", 1))
    for name in ("other.mtl", "other.png"):
        (tmp_path / name).touch()
    opened, really_open = [], io.open
    for module in (io, builtins):
        monkeypatch.setattr(
            module, "open", lambda file, *rest: opened.append(file) or really_open(file, *rest)
        )
    assert read_shape(obj).is_mesh and read_shape(ply).is_mesh
    assert list(map(str, opened)) == [str(obj), str(ply)]


TRIANGLE = "0 0 0\n1 0 0\n0 1 0\n"
BAD = {
    "empty.ply": ("", "it is empty"),
    "none.npy": (saved(np.zeros((0, 3))), "no points"),
    "none.obj": ("# nothing\n", "no points"),
    "nan.xyz": (rows([*POINTS, [0, np.nan, 0]]), "NaN or infinity in 1 of its 41"),
    "first.xyz": (rows([[np.inf, 0, 0], *POINTS]), "NaN or infinity in 1 of its 41"),
    "dot.xyz": ("1 2 3\n" * 50, "it has 1"),
    "flat.xyz": (rows(POINTS[:, :2]), "no rows of three"),
    "short.xyz": (rows(POINTS) + "1 2\n", "each row needs numbers"),
    "blank.xyz": ("x,y,z\n,1,2\n" + rows(POINTS, separator=","), "each row needs numbers"),
    "minus.xyz": ("−1 −2 3\n" + rows(abs(POINTS)), "each row needs numbers"),
    "molecule.xyz": ("4\nammonia\n" + rows(POINTS[:4], "H "), "each row needs numbers"),
    "line.off": ("OFF\n3 1 0\n0 0 0\n1 1 1\n2 2 2\n3 0 1 2\n", "no area"),
    "cut.off": (f"OFF\n3 2 0\n{TRIANGLE}3 0 1 2\n", "cut short"),
    "corner.off": (f"OFF\n3 1 0\n{TRIANGLE}3 0 1 3\n", "outside the range"),
    "corner.obj": (rows(POINTS, "v ") + "f 1 2 41\n", "not among its points"),
    "zero.obj": (rows(POINTS, "v ") + "f 0 1 2\n", "counted from 1"),
    "cut.ply": (f"ply\nformat ascii 1.0\nelement vertex 41\n{XYZ}end_header\n{rows(POINTS)}", "cut short"),
    "cut-binary.ply": (SPELLINGS["binary.ply"][:-5], "cut short"),
    "huge.off": ("OFF\n6000000 0 0\n", "the limit is 5,000,000"),
    "pickle.npy": (pickle.dumps(POINTS), "never opened"),
    "objects.npy": (saved(POINTS.astype(object), allow_pickle=True), "never opened"),
    "picture.npy": (saved(np.eye(28)), "(28, 28)"),
    "photo.png": ("", "this is an image"),
    "part.stl": ("solid", "not a point cloud or a mesh (PLY"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_in_one_line(name, tmp_path):
    contents, cause = BAD[name]
    with pytest.raises(CloudError) as caught:
        read_cloud(with_contents(tmp_path / name, contents), 16)
    message = str(caught.value)
    assert message.startswith(f"{tmp_path / name}: ") and cause in message and "\n" not in message


def test_a_file_that_is_too_large_is_not_read(tmp_path):
    with (tmp_path / "a.xyz").open("wb") as file:
        file.truncate(2**28 + 1)
    with pytest.raises(CloudError, match="the limit is 256 MiB"):
        read_shape(tmp_path / "a.xyz")
