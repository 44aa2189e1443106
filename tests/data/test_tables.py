import pytest

from vit.data.tables.sheets import read_table


@pytest.mark.filterwarnings("error")
def test_reading_uses_nothing_that_pandas_is_about_to_remove(tmp_path):
    (tmp_path / "table.csv").write_text("My study,,\npath,age,label\na.png,3,cat\nb.png,4,dog\n")
    assert read_table(tmp_path / "table.csv")["label"].tolist() == ["cat", "dog"]
