"""A table's feature columns, as people save them."""

import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vit.data.tables.fields import read_fields
from vit.data.tables.options import TableNeeds, TableOptions
from vit.tasks.classify.sources import open_data

CLEAN = (
    "path,label,size,itch,site\na/0.png,x,6.5,True,left arm\na/1.png,x,,False,\nb/0.png,y,1200.0,True,leg\n"
)
SEMICOLONS = CLEAN.replace(",", ";").replace("6.5", "6,5")
FIELDS = {"itch": ["true", "false", "true"], "site": ["left arm", "", "leg"], "size": [6.5, np.nan, 1200]}


def fields_of(path, **options):
    needs = TableNeeds(features=True, validation=False)
    train = open_data(path, TableOptions.take(options), needs=needs)["train"]
    return {name: list(cells) for name, cells in train.fields.items()}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + SEMICOLONS.replace("1200.0", "1200,0"),
        SEMICOLONS.replace("1200.0", "1.200"),
        SEMICOLONS.replace("1200.0", "1\u00a0200,00"),
        CLEAN.replace("1200.0", '"1,200"'),
        CLEAN.replace("1200.0", "1.2E+03"),
        CLEAN.replace("6.5", "６．５").replace("leg", "ｌｅｇ."),
        CLEAN.replace("True", "TRUE", 1).replace("left arm", " Left  arm "),
        CLEAN.replace(",,False,", ",NA,False,N/A"),
        "Lesions, 2024\n\n" + CLEAN.replace("\nb/", "\n,,,,\nb/"),
    ],
)
def test_fields_as_people_save_them(text, class_folders):
    path = class_folders("ab", count=2) / "table.csv"
    path.write_text(text, encoding="utf-8")
    np.testing.assert_equal(fields_of(path), FIELDS)


def test_a_workbook_and_images_found_by_name(class_folders, tmp_path):
    root = class_folders(["part 1", "part 2"], count=2)
    (root / "part 1/0.png").rename(root / "part 1/A.PNG")
    (root / "part 1/1.png").rename(root / "part 1/b.png")
    rows = {"img_id": ["a.jpg", "b", "0.png"], "label": list("xxy"), "size": [6.5, None, 1200]}
    rows |= {"itch": [True, False, True], "site": ["left arm", None, "leg"]}
    pd.DataFrame(rows).to_excel(tmp_path / "table.xlsx", startrow=2, index=False)
    np.testing.assert_equal(fields_of(tmp_path / "table.xlsx", images=root), FIELDS)
    (root / "part 2/1.png").rename(root / "part 2/b.png")
    with pytest.raises(ValueError, match="b could be"):
        fields_of(tmp_path / "table.xlsx", images=root)


@given(
    st.lists(st.integers(-(10**8), 10**8), min_size=1, max_size=8),
    st.sampled_from(["", ",", " "]),
    st.booleans(),
)
def test_numbers_read_the_same_in_either_convention(cents, thousands, swapped):
    texts = [f"{value / 100:,.2f}".replace(",", thousands) for value in cents]
    texts = [text.translate(str.maketrans(".,", ",.")) for text in texts] if swapped else texts
    assert read_fields(pd.DataFrame({"x": texts}))["x"].tolist() == [value / 100 for value in cents]


@pytest.mark.parametrize(
    "cells, cause",
    [
        (["1", "2", "3", "#DIV/0!"], "row 3.*not a number"),
        (["1,234", "12"], "row 0: '1,234'.*thousands"),
        ([*map(str, range(20)), "55 years"], "row 20.*not a number"),
    ],
)
def test_an_unclear_number_is_named(cells, cause):
    with pytest.raises(ValueError, match=cause):
        read_fields(pd.DataFrame({"age": cells}))


def test_identifiers_are_never_features(class_folders):
    path, n = class_folders("a", count=60) / "table.csv", np.arange(60)
    rows = {
        "path": [f"a/{i}.png" for i in n],
        "label": n % 2,
        "who": n // 2,
        "lesionID": n % 7,
        "Patient No": n // 2,
    }
    rows |= {
        "counter": n**2,
        "comment": [f"seen on day {i}" for i in n],
        "lipid": n % 9,
        "mass": n * 37.1,
        "side": n % 3,
    }
    pd.DataFrame(rows).to_csv(path)
    assert list(fields_of(path, group_column="who")) == ["lipid", "mass", "side"]
    assert list(fields_of(path, group_column="who", feature_columns="mass, Counter")) == ["mass", "Counter"]
    for barred in ("lesionID", "who", "label"):
        with pytest.raises(ValueError, match="cannot be a feature"):
            fields_of(path, group_column="who", feature_columns=[barred])


@pytest.mark.parametrize("name, values", [("Lesion ID", "7"), ("lesion_id", "7"), ("animal", "M-7")])
def test_a_column_that_looks_like_a_group_must_be_named(name, values, class_folders):
    path = class_folders("a", count=30) / "table.csv"
    path.write_text(
        f"path,label,age,{name}\n" + "".join(f"a/{n}.png,x,1,{values}{n // 2}\n" for n in range(30))
    )
    with pytest.raises(ValueError, match=f"--group-column {shlex.quote(name)}"):
        fields_of(path)
    assert list(fields_of(path, group_column="none")) == list(fields_of(path, group_column=name)) == ["age"]


def test_what_would_be_misread_in_silence_is_refused(class_folders):
    path = class_folders("ab", count=20) / "table.csv"
    copied = "path,label,code\n" + "".join(f"a/{n}.png,{'xy'[n % 2]},{n % 2}\n" for n in range(20))
    for text, cause in [
        (copied, "no column to use as a feature"),
        (SEMICOLONS.replace("6,5", "850").replace("1200.0", "1.200"), "'1.200'.*thousands"),
        (CLEAN.replace("left arm", '"left arm'), "row 2: a quote is not closed"),
        (CLEAN.replace("left arm", '"left arm').replace("leg", 'leg 5"'), "row 2: a quote is not closed"),
    ]:
        path.write_text(text)
        with pytest.raises(ValueError, match=cause):
            fields_of(path)


def test_a_dash_is_a_category_and_a_title_may_hold_a_comma(class_folders):
    path = class_folders("a", count=3) / "table.csv"
    path.write_text("Skin study, March\npath,label,marker\na/0.png,x,+\na/1.png,x,-\na/2.png,y,\n")
    assert fields_of(path) == {"marker": ["+", "-", ""]}
