"""`vit predict --out`."""

import os
import signal
import warnings
from datetime import datetime
from itertools import product
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from PIL import Image
from torch import nn

import vit
from tests.spreadsheets import csv_rows, rows_of, sheet_rows
from vit.data.tables.kept import PLAIN_NUMBER
from vit.data.tables.results import checked_out
from vit.data.tables.writing import write_table
from vit.tasks.classify import predict as classify
from vit.tasks.fuse.encoder import Field
from vit.tasks.fuse.model import Fused

ANSWER = ["predicted", "probability", "error"]
BOTH_KINDS = pytest.mark.parametrize("out", [Path("r.csv"), Path("r.xlsx")], ids=str)


@pytest.fixture
def predict(run_vit, model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for index, name in enumerate("abc"):
        Image.new("RGB", (20, 20), (index * 120, 0, 255)).save(f"photos/{name}.png")
    return lambda *arguments: run_vit("predict", "--model", model_folder, "--top-k", 1, *arguments)


def write(name, *lines):
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")


@BOTH_KINDS
def test_each_file_gets_its_row(predict, out):
    Path("photos/b.png").write_text("not an image")
    run = predict("photos", "absent.png", "--top-k", 2, "--out", out, "--json", "--batch-size", 2)
    header, a, b, c, absent = rows_of(out)
    assert header == ["path", "predicted", "probability", "predicted_2", "probability_2", "error"]
    for row, record in zip([a, c], run.json(), strict=True):
        assert row[0] == record["path"] and not row[-1]
        assert row[1:5:2] == [each["label"] for each in record["predictions"]]
        probabilities = [each["probability"] for each in record["predictions"]]
        assert list(map(float, row[2:5:2])) == pytest.approx(probabilities, abs=1e-6)
    assert "not a readable image" in b[-1] and "no such file" in absent[-1] and not any(b[1:-1])
    assert run.status == 1 and "Rows: 4. With an error: 2." in run.err


def test_python_writes_the_same_file(predict, model_folder):
    assert predict("photos", "--out", "command.csv").out == ""
    assert vit.predict(model_folder, "photos", 1, out="python.csv") == {
        "out": "python.csv",
        "rows": 3,
        "errors": 0,
    }
    assert Path("python.csv").read_bytes() == Path("command.csv").read_bytes()


def test_names_labels_and_headings_are_no_formulas(predict, model_folder):
    model = vit.load(model_folder)
    model.labels = ["=a()", "=b()", "=c()"]
    vit.save(model, model_folder)
    Path("photos/a.png").rename("=1+1.png")
    write("t.csv", "file,=heading", "=1+1.png,@cell")
    predict("t.csv", "--out", "r.csv")
    header, row = csv_rows(Path("r.csv"))
    assert (header[1], row[0], row[1], row[2][:2]) == ("'=heading", "'=1+1.png", "'@cell", "'=")


def test_a_table_keeps_its_columns_and_its_order(predict):
    header = ",Größe,file,id,change,day,empty"
    lines = [
        "P3,1.50,c.png,007,-5,01/02/2024,",
        "P1,2,,12,-0.25,2024-02-01,",
        "P2,3,a.png,9,,,",
        "P2,3,a.png,9,,,",
    ]
    write("t.csv", header, *lines)
    run = predict("t.csv", "--images", "photos", "--out", "r.csv", "--json")
    rows = csv_rows(Path("r.csv"))
    assert [row[:7] for row in rows] == [line.split(",") for line in [header, *lines]]
    assert rows[0][7:] == ANSWER and rows[2][-1] == "t.csv, row 3: it names no image"
    assert [Path(record["path"]).name for record in run.json()] == ["c.png", "a.png", "a.png"]
    assert float(rows[1][8]) == pytest.approx(run.json()[0]["predictions"][0]["probability"], abs=1e-6)

    predict("t.csv", "--images", "photos", "--out", "r.xlsx")
    assert [row[:7] for row in rows_of(Path("r.xlsx"))[1:3]] == [
        ["P3", "1.50", "c.png", "007", -5, "01/02/2024", None],
        ["P1", "2", None, "12", -0.25, "2024-02-01", None],
    ]


def test_a_cell_becomes_a_number_only_if_it_reads_the_same():
    cells = ["".join(signs) for length in range(1, 6) for signs in product("-.01", repeat=length)]
    numbers = list(filter(PLAIN_NUMBER.fullmatch, cells))
    assert numbers == [str(float(cell) if "." in cell else int(cell)) for cell in numbers]
    assert {"0", "-10", "0.01", "1.0"} < set(numbers) and not PLAIN_NUMBER.fullmatch("1" * 12)


def test_a_workbook_keeps_its_values_and_their_formats(predict):
    workbook = openpyxl.Workbook()
    day = datetime(2024, 2, 1)
    workbook.active["B2"] = "A title"
    workbook.active.append([None, "file", "id", "code", "day", "change", "ok"])
    workbook.active.append([])
    workbook.active.append([None, "photos/a.png", 7, "007", day, -1.5, True])
    workbook.active["C5"].number_format = "000"
    workbook.active["E5"].number_format = "dd.mm.yyyy"
    second = workbook.create_sheet()
    second.append(["note", "file"])
    second.append(["#N/A", "photos/b.png"])
    workbook.save("t.xlsx")

    predict("t.xlsx", "--out", "r.xlsx")
    ((header, first, last),) = sheet_rows(Path("r.xlsx"))
    assert header == ["file", "id", "code", "day", "change", "ok", "note", *ANSWER]
    assert first[:7] == ["photos/a.png", 7, "007", day, -1.5, True, None]
    assert last[:7] == ["photos/b.png", *[None] * 5, "#N/A"]
    sheet = openpyxl.load_workbook("r.xlsx").active
    assert (sheet["B2"].number_format, sheet["D2"].number_format) == ("000", "dd.mm.yyyy")
    predict("t.xlsx", "--out", "r.csv")
    assert csv_rows(Path("r.csv"))[1][1:5] == ["007", "007", "2024-02-01", "-1.5"]


@pytest.mark.parametrize("size, start", [("-1,5", "0,"), ("-1.5", "0.")])
def test_semicolons_stay_and_so_does_the_decimal_mark(predict, size, start):
    write("t.csv", "file;size", f"photos/a.png;{size}")
    predict("t.csv", "--out", "r.csv")
    _, row = csv_rows(Path("r.csv"), ";")
    assert row[1] == size and row[3].startswith(start)


@pytest.mark.parametrize("header", [[], ["path"], ["A title", "", "path"]])
def test_a_bare_list_of_images_will_do(predict, header):
    write("t.txt", *header, "photos/b.png", "photos/a.png")
    assert predict("t.txt", "--out", "r.csv").status == 0
    assert [row[0] for row in csv_rows(Path("r.csv"))] == ["path", "photos/b.png", "photos/a.png"]


def test_our_headings_give_way_to_the_tables(predict):
    write("t.csv", "file,Error", "photos/a.png,none")
    predict("t.csv", "--out", "once.csv")
    predict("once.csv", "--out", "twice.csv")
    header, row = csv_rows(Path("twice.csv"))
    assert header == ["file", "Error", *(prefix + name for prefix in ("vit_", "vit2_") for name in ANSWER)]
    assert row[1] == "none" and row[2:5] == row[5:]


def test_a_table_model_answers_each_row_with_that_rows_cells(predict, model_folder):
    backbone = vit.load(model_folder, num_classes=0)
    model = Fused.around(backbone, "concat", (Field("age", mean=50, std=10),), ["ill", "well"])
    vit.save(model, "fused")
    write("t.csv", "file,age,note", "photos/a.png,20,x", "absent.png,50,y", "photos/a.png,90,z")
    write("alone.csv", "file,age", "photos/a.png,90")
    predict("t.csv", "--model", "fused", "--out", "r.csv")
    _, young, absent, old = csv_rows(Path("r.csv"))
    (alone,) = vit.predict(model, "alone.csv")
    assert old[:4] == ["photos/a.png", "90", "z", alone.predictions[0].label] and absent[-1]
    assert float(old[4]) == pytest.approx(alone.predictions[0].probability, abs=1e-5) != float(young[4])
    assert "is not a table" in predict("photos", "--model", "fused").err


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("t.csv --out t.csv", "the input itself"),
        ("t.csv --out photos/../t.csv", "the input itself"),
        ("photos t.csv --out t.csv", "the input itself"),
        ("photos --out t.csv", "more than earlier results"),
        ("photos --out photos/a.png", ".csv or .xlsx"),
        ("photos --out absent/r.csv", "no folder"),
        ("photos --out folder.csv", "a folder"),
        ("absent --out t.csv", "no such file"),
        ("absent.csv --out t.csv", "no such file"),
        ("photos --images photos --out t.csv", "go with a table"),
    ],
)
def test_a_wrong_out_is_refused_before_the_model_is_loaded(predict, arguments, cause):
    write("t.csv", "file", "photos/a.png")
    Path("folder.csv").mkdir()
    run = predict(*arguments.split(), "--model", "absent")
    assert run.status == 1 and len(run.err.splitlines()) == 1 and cause in run.err
    assert Path("t.csv").read_text() == "file\nphotos/a.png\n"


@BOTH_KINDS
def test_results_are_replaced_until_another_program_saves_them(predict, out):
    for top_k in (2, 1):
        assert predict("photos", "--out", out, "--top-k", top_k).status == 0

    if out.suffix == ".csv":
        pd.read_csv(out).to_csv(out, index=False, encoding="utf-8-sig")
    else:
        workbook = openpyxl.load_workbook(out)
        workbook.properties.lastModifiedBy = "A user"
        workbook.save(out)
    corrected = out.read_bytes()
    assert "more than earlier results" in predict("photos", "--out", out).err
    assert out.read_bytes() == corrected


@BOTH_KINDS
def test_results_with_a_tables_columns_are_replaced_only_by_those_columns(predict, out):
    write("t.csv", 'file;"a ""b"",\nc";;=d;error', "photos/a.png;1;2;3;none")
    for source in ("photos", "t.csv", "t.csv"):
        assert predict(source, "--out", out).status == 0
    assert "more than earlier results" in predict("photos", "--out", out).err


@BOTH_KINDS
def test_no_other_table_is_replaced_however_like_ours_it_is(tmp_path, out):
    path = tmp_path / out
    for header in (["path", "label"], ["path", *ANSWER, "my notes"], ["path"]):
        write_table(path, pd.DataFrame(columns=header))
        with pytest.raises(FileExistsError):
            checked_out(path)
    path.write_bytes(b"\xff damaged")
    with pytest.raises(FileExistsError):
        checked_out(path)


def test_a_table_apart_from_its_images_is_told_of_the_option(predict):
    write("t.csv", "file", "a.png")
    assert "as --images" in predict("t.csv").err
    write("t.csv", "file", "a.png", "photos/a.png")
    assert "as --images" not in predict("t.csv").err


def test_another_librarys_model_is_refused_by_name():
    with pytest.raises(TypeError, match="a Linear is not one of vit's models"):
        vit.predict(nn.Linear(3, 2), "photo.png")


def test_errors_alone_replace_no_earlier_results(predict):
    write("t.csv", "file", "a.png")
    assert predict("t.csv", "--out", "r.csv").status == 1
    assert csv_rows(Path("r.csv"))[0] == ["file", "error"]
    predict("t.csv", "--images", "photos", "--out", "r.csv")
    assert "is left as it was" in predict("t.csv", "--out", "r.csv").err
    assert csv_rows(Path("r.csv"))[0] == ["file", *ANSWER]


@BOTH_KINDS
@pytest.mark.parametrize("failure, status", [(KeyboardInterrupt, 130), (MemoryError, 1)])
def test_a_stop_loses_neither_the_earlier_file_nor_the_rows_that_are_done(
    predict, monkeypatch, out, failure, status
):
    logits = classify._logits

    def fail_on_the_last_batch(model, runner, batch):
        if len(batch["pixels"]) == 1:
            raise failure
        return logits(model, runner, batch)

    predict("photos", "--out", out)
    earlier = out.read_bytes()
    monkeypatch.setattr(classify, "_logits", fail_on_the_last_batch)
    out.with_stem("r.unfinished").write_text("earlier still")
    run = predict("photos", "--batch-size", 2, "--out", out)
    saved = out.with_stem("r.unfinished-2")
    assert run.status == status and "after 2 rows" in run.err and saved.name in run.err
    assert (out.read_bytes(), out.with_stem("r.unfinished").read_text()) == (earlier, "earlier still")
    assert [Path(row[0]).name for row in rows_of(saved)] == ["path", "a.png", "b.png"]


def test_ctrl_c_in_the_middle_of_a_row_leaves_a_readable_workbook(predict, monkeypatch):
    writer = openpyxl.worksheet._writer
    write_cell = writer.write_cell

    def press_ctrl_c_in_row_3(file, sheet, cell, styled):
        if cell.coordinate == "B3":
            signal.raise_signal(signal.SIGINT)
        write_cell(file, sheet, cell, styled)

    monkeypatch.setattr(writer, "write_cell", press_ctrl_c_in_row_3)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    run = predict("photos", "--out", "r.xlsx")
    signal.signal(signal.SIGINT, earlier)
    assert run.status == 130 and len(rows_of(Path("r.unfinished.xlsx"))) == 3


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_a_private_file_stays_private(predict):
    Path("r.csv").touch(mode=0o600)
    predict("photos", "--out", "r.csv")
    assert Path("r.csv").stat().st_mode & 0o777 == 0o600 and not Path("r.unfinished.csv").exists()


def test_evaluate_lists_what_it_scored_and_spares_its_input(predict, run_vit, model_folder):
    write("t.csv", "file,label", "photos/a.png,cat", "photos/b.png,dog", "photos/c.png,fox")
    command = ["evaluate", "t.csv", "--model", model_folder, "--json", "--out"]
    accuracy = run_vit(*command, "r.xlsx").json()["accuracy"]
    header, *rows = rows_of(Path("r.xlsx"))
    assert header == ["path", "label", "predicted", "probability", "correct"]
    assert [(Path(row[0]).stem, row[1]) for row in rows] == [("a", "cat"), ("b", "dog"), ("c", "fox")]
    assert [row[4] for row in rows] == [row[1] == row[2] for row in rows]
    assert sum(row[4] for row in rows) / 3 == pytest.approx(accuracy)
    assert "the input itself" in run_vit(*command, "t.csv").err
    assert checked_out("r.xlsx") == Path("r.xlsx")


def test_a_column_in_another_unit_is_not_answered_silently(predict, model_folder):
    model = Fused.around(
        vit.load(model_folder, num_classes=0), "concat", (Field("age", None, 50, 10),), ["a", "b"]
    )

    def answer(*ages):
        write("t.csv", "file,age", *(f"photos/a.png,{age}" for age in ages))
        return list(vit.predict(model, "t.csv"))

    with pytest.raises(ValueError, match="age has numbers such as 14,000, and training had 50 ± 10"):
        answer(*range(14_000, 19_000, 1000))
    with pytest.warns(UserWarning, match="unit"):
        answer(14_000)
    with warnings.catch_warnings(action="error"):
        assert len(answer(20, 95, "", 555)) == 4  # One slip is clipped.
