import csv
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vit
from vit.search.embeddings import read_embeddings
from vit.search.picture import draw_matches


@pytest.fixture
def gallery(photos):
    """It is also in photos.npz."""
    return vit.embed("photos", "photos.npz", model="model")


def paths_in(result):
    return [match["path"] for match in result["matches"]]


def test_an_image_a_folder_and_an_npz_agree_on_either_side(gallery, photos):
    unit = gallery.embeddings / np.linalg.norm(gallery.embeddings, axis=1, keepdims=True)
    cosines = unit @ unit[0]
    best = np.argsort(-cosines)[1:4]
    for query in (photos[0], "photos", "photos.npz", gallery):
        for among in ("photos", "photos.npz"):
            model = "model" if among == "photos" and query in (photos[0], "photos") else None
            result = vit.similar(query, among, 3, model=model)[0]
            assert result["query"] == photos[0] and paths_in(result) == [photos[row] for row in best]
            assert [match["similarity"] for match in result["matches"]] == pytest.approx(
                cosines[best], abs=1e-5
            )


def test_it_prints_or_gives_json_or_a_table(gallery, run_vit):
    command = ("similar", "photos.npz", "photos.npz", "--top-k", "2")
    results = run_vit(*command, "--json").json()
    best = results[0]["matches"][0]
    assert run_vit(*command).out.split()[:3] == [
        results[0]["query"],
        f"{best['similarity']:.3f}",
        best["path"],
    ]
    assert run_vit(*command, "--out", "matches.csv").out == ""
    rows = list(csv.reader(Path("matches.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert rows[:2] == [
        ["query", "rank", "match", "similarity"],
        [results[0]["query"], "1", best["path"], str(best["similarity"])],
    ]
    assert len(rows) == 1 + 9 * 2
    assert run_vit(*command, "--out", "matches.csv").status == 0


def test_a_query_is_not_its_own_match_however_it_is_named_but_its_copy_is(photos):
    Path("photos/copies").mkdir()
    copy = shutil.copy(photos[0], "photos/copies/0.png")
    Path("link.png").symlink_to(photos[0])
    queries = [photos[0], Path(photos[0]).resolve(), "link.png", Image.open(photos[0])]
    for result in vit.similar(queries, ["photos", photos[0]], 20, model="model"):
        assert paths_in(result)[0] == copy and sorted(paths_in(result)[1:]) == photos[1:]


def test_pil_images_are_told_apart_by_identity(photos):
    images = [vit.load_image(path).copy() for path in photos[::3]]
    (result,) = vit.similar(images[2], images, model="model")
    assert sorted(paths_in(result)) == ["image 0", "image 1"]


def test_an_npz_finds_its_photos_and_its_model_from_anywhere(gallery, photos, tmp_path, monkeypatch):
    def check(npz, folder):
        (result,) = vit.similar(folder / photos[0], npz, 20)
        assert sorted(paths_in(result)) == [str(folder / path) for path in photos[1:]]

    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir("photos")
    check("../photos.npz", tmp_path)
    shutil.copy("../photos.npz", project)
    with chdir(tmp_path):  # Moved alone, it is used from the folder in which it was made.
        (result,) = vit.similar(photos[0], project / "photos.npz", 20)
        assert sorted(paths_in(result)) == photos[1:]
    for name in ("photos", "model"):
        shutil.copytree(tmp_path / name, project / name)
    check(project / "photos.npz", project)


def test_photos_that_have_moved_are_still_searched(gallery, photos):
    shutil.move("photos", "moved")
    (result,) = vit.similar("moved/blue/0.png", "photos.npz", 20)
    assert sorted(paths_in(result)) == photos[1:]
    notes = []
    stored = read_embeddings(Path("photos.npz"))
    figure = draw_matches(stored, stored, [[(1, 0.5)]], notes.append)
    assert [axes.get_xlabel() for axes in figure.axes] == [
        "query\nblue/0.png",
        "1. similarity 0.500\nblue/1.png",
    ]
    assert "2 places" in notes[0]


def test_another_model_is_refused_before_any_image_is_embedded(gallery, run_vit, computed):
    def refusal(*arguments):
        run = run_vit("similar", *arguments, "photos.npz")
        assert run.status == 1 and run.err.count("\n") == 1
        return run.err

    vit.save(vit.ViT(vit.load("model").config), "other")
    vit.embed("photos", "other.npz", model="other")
    computed.clear()
    assert "different models" in refusal("other.npz")
    assert "different models" in refusal("photos", "--model", "other")
    shutil.move("model", "moved")
    assert "give --model" in refusal("photos")
    shutil.move("other", "model")
    assert "another state" in refusal("photos") and not computed
    assert run_vit("similar", "photos", "photos.npz", "--model", "moved").status == 0


def test_an_npz_from_elsewhere_is_searched_but_no_model_is_guessed_for_it(gallery, photos):
    np.savez_compressed("mine.npz", embeddings=gallery.embeddings.astype(float), paths=np.array(photos, "S"))
    with pytest.raises(ValueError, match="do not say which model"):
        vit.similar(photos[0], "mine.npz")
    with pytest.warns(UserWarning, match="does not say which model"):
        assert vit.similar(photos[0], "mine.npz", model="model") == vit.similar(photos[0], "photos.npz")

    np.savez("bare.npz", embeddings=[[1, 0], [0, 1], [2, 1]])
    assert [paths_in(result) for result in vit.similar("bare.npz", "bare.npz", 1)] == [["2"], ["2"], ["0"]]
    with pytest.raises(ValueError, match="2 numbers and the gallery's 16"):
        vit.similar("bare.npz", "photos.npz")


@pytest.mark.parametrize(
    "arrays, cause",
    [
        ({"features": [[1.0]]}, "needs an array named embeddings, and has features"),
        ({"embeddings": [1.0, 2.0]}, r"shape \(2,\)"),
        ({"embeddings": np.zeros((0, 4))}, r"shape \(0, 4\)"),
        ({"embeddings": [["a"]]}, "must be numbers"),
        ({"embeddings": [[1.0], [np.nan]]}, "row 1"),
        ({"embeddings": [[1.0]], "paths": ["a", "b"]}, "2 paths for 1"),
        ({"embeddings": [[1.0]], "paths": [Path("a")]}, r"numpy.array\(paths, dtype=str\)"),
    ],
)
def test_a_wrong_npz_gets_its_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "e.npz", **arrays)
    with pytest.raises(ValueError, match=f"cannot read .*e.npz: .*{cause}"):
        read_embeddings(tmp_path / "e.npz")


@given(place=st.floats(0, 1, exclude_max=True), cut=st.booleans())
def test_a_damaged_npz_is_refused_or_read_right(tmp_path, place, cut):
    path = tmp_path / "e.npz"
    np.savez(path, embeddings=np.eye(3))
    data = bytearray(path.read_bytes())
    index = int(place * len(data))
    data[index] ^= 255
    path.write_bytes(data[:index] if cut else data)
    try:
        found = read_embeddings(path)
    except ValueError as error:
        assert "e.npz" in str(error)
    else:
        assert np.array_equal(found.embeddings, np.eye(3))


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--top-k 0", "1 or more"),
        ("--out list.csv", "the input itself"),
        ("--out sheet.png", "--sheet"),
        ("--out matches.txt", ".csv or .xlsx"),
        ("--sheet photos/red/0.png", "not a picture that vit drew"),
        ("--sheet sheet.pdf", ".png"),
    ],
)
def test_wrong_options_are_refused_before_a_model_is_loaded(photos, run_vit, options, cause):
    Path("list.csv").write_text(f"file\n{photos[0]}")
    run = run_vit("similar", "list.csv", "photos", "--model", "missing", *options.split())
    assert run.status == 1 and cause in run.err


def test_a_table_is_searched_in_a_folder_with_a_bad_file(photos, run_vit):
    Path("list.csv").write_text("file,age\n0.png,7\n1.png,8")
    Path(photos[8]).write_bytes(b"")
    run = run_vit("similar", "list.csv", "photos", "--images", "photos/blue", "--model", "model", "--json")
    assert run.status == 1 and photos[8] in run.err and len(run.json()) == 2


@pytest.mark.slow
def test_the_sheet_holds_as_many_queries_as_fit(gallery, run_vit, monkeypatch):
    monkeypatch.setattr("vit.search.picture.MOST_ROWS", 3)
    figure = draw_matches(gallery, gallery, [[(row, 0.5) for row in range(7)]] * 9, pytest.fail)
    assert len(figure.axes) == 8 and "first 1 of 9" in figure.texts[0].get_text()
    for _ in ("new", "replaced"):
        assert run_vit("similar", "photos/red/0.png", "photos.npz", "--sheet", "sheet.png").status == 0
    assert Image.open("sheet.png").width > 1000


@pytest.mark.slow
def test_a_sheet_among_the_photos_is_not_searched(photos):
    for _ in ("new", "replaced"):
        (result,) = vit.similar(photos[0], "photos", 20, model="model", sheet="photos/sheet.png")
        assert sorted(paths_in(result)) == photos[1:]


def test_one_npz_is_searched_in_another_without_pytorch(gallery, run_python):
    arguments = ["vit", "similar", "photos.npz", "photos.npz", "--out", "matches.csv"]
    root = str(Path(vit.__file__).parents[1])
    code = f"sys.path.insert(0, {root!r}); sys.argv = {arguments}; from vit.cli import main; main()"
    run_python(code, without=["torch", "matplotlib", "pandas"])
    assert len(Path("matches.csv").read_text().splitlines()) == 1 + 9 * 5
