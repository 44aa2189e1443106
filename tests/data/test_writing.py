import re
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.spreadsheets import csv_rows, sheet_rows
from vit.data.tables.writing import write_table

FORMULAS = ["=1+1", "+A1", "-x", "@a", " =b", "-2+3", "\t1", "＝1", "-cmd|' /C calc'!A0"]
HARMLESS = [
    "007",
    "-5",
    "-1,5",
    "+1",
    "-2e-3",
    "-4%",
    "-",
    "2024-01-05",
    "Größe",
    "a;b",
    'say "hi"\n- once',
    "#N/A",
]


def test_a_csv_marks_formulas_as_text_and_changes_nothing_else(tmp_path):
    write_table(tmp_path / "out.csv", pd.DataFrame({"=name": FORMULAS + HARMLESS, "number": -1.5}))
    header, *rows = csv_rows(tmp_path / "out.csv")
    assert header == ["'=name", "number"]
    assert rows == [[f"'{cell}", "-1.5"] for cell in FORMULAS] + [[cell, "-1.5"] for cell in HARMLESS]
    assert (tmp_path / "out.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@given(st.lists(st.text('=+-@;,"\t\n (a1', max_size=8), min_size=2, max_size=2), st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whichever_separator_is_expected(tmp_path, cells, separator):
    write_table(tmp_path / "out.csv", pd.DataFrame([cells], columns=["a", "b"]))
    read = [cell for row in csv_rows(tmp_path / "out.csv", separator) for cell in row]
    assert not any(re.match(r" *(=|[+\-@].*\()", cell) for cell in read)


def test_a_workbook_holds_all_text_as_it_is(tmp_path):
    cells = [*FORMULAS, *HARMLESS, "tile_x0041_y0007.png"]
    write_table(tmp_path / "out.xlsx", pd.DataFrame({"=name": cells}))
    assert sheet_rows(tmp_path / "out.xlsx") == [[[cell] for cell in ["=name", *cells]]]
    xml = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert "<f>" not in xml and 't="e"' not in xml and "_x0041_" not in xml


def test_numbers_dates_and_blanks_keep_their_kind(tmp_path):
    day = datetime(2024, 1, 5)
    frame = pd.DataFrame({"n": [1, 2], "x": [np.nan, np.inf], "day": [day, None], "yes": [True, False]})
    write_table(tmp_path / "out.xlsx", frame)
    write_table(tmp_path / "out.csv", frame)
    assert sheet_rows(tmp_path / "out.xlsx")[0][1:] == [[1, None, day, True], [2, "inf", None, False]]
    assert csv_rows(tmp_path / "out.csv")[1:] == [["1", "", str(day), "True"], ["2", "inf", "", "False"]]


@pytest.mark.parametrize("name", ["out.csv", "out.XLSX"])
def test_control_characters_are_spelled_out(tmp_path, name):
    write_table(tmp_path / name, pd.DataFrame({"a": ["\x1b[2J\0", "caf\udce9"]}, dtype=object))
    rows = csv_rows(tmp_path / name) if name == "out.csv" else sheet_rows(tmp_path / name)[0]
    assert rows == [["a"], [r"\x1b[2J\x00"], [r"caf\udce9"]]


def test_a_full_sheet_goes_on_in_another(tmp_path, monkeypatch):
    monkeypatch.setattr("vit.data.tables.writing.MOST_ROWS", 3)
    write_table(tmp_path / "out.xlsx", pd.DataFrame({"n": range(4)}))
    assert sheet_rows(tmp_path / "out.xlsx") == [[["n"], [0], [1]], [["n"], [2], [3]]]


def test_what_excel_cannot_hold_is_reported(tmp_path):
    with pytest.raises(ValueError, match="16,384 columns"):
        write_table(tmp_path / "out.xlsx", pd.DataFrame(np.zeros((1, 16_385))))
    with pytest.raises(ValueError, match=r"\.csv or \.xlsx"):
        write_table(tmp_path / "out.xls", pd.DataFrame({"a": [1]}))
    assert not list(tmp_path.iterdir())
    with pytest.warns(UserWarning, match="32,767 letters"):
        write_table(tmp_path / "out.xlsx", pd.DataFrame({"a": ["x" * 40_000]}))
