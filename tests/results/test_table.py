"""`measurements.csv`, as people and spreadsheets leave it."""

import csv

import pytest

import lgeseg

from reviewing import Oracle, edit, rows, scan_of


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_the_users_columns_rows_and_order_survive(delimiter, cohort, tmp_path):
    scans = [scan_of(cohort, p, tmp_path / f"{name}.nii.gz") for p, name in ((1, "007"), (2, "=a"))]
    batch = lgeseg.predict(scans, out := tmp_path / "out", model=Oracle())
    first, second = rows(out).values()
    # A spreadsheet takes 007 for a number.
    saved = [
        second | {"group": 'ill; "very"'},
        first | {"scan": "7", "group": "é"},
        {"scan": "mine"},
    ]
    with batch.table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["group", *first], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(saved)
    edit(batch.results[0].mask)
    lgeseg.predict([*scans, scan_of(cohort, 3)], out, model=Oracle())
    groups = [(name, row["group"]) for name, row in rows(out).items()]
    assert groups == [("'=a", 'ill; "very"'), ("007", "é"), ("mine", ""), ("patient3_LGE", "")]
    assert rows(out)["007"]["review"] == "corrected"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name,age\nAnn,40\n", "not lgeseg's table"),
        (b"scan,lv_mass_g\ncaf\xe9,1\n", "CSV UTF-8"),
        (b'scan,lv_mass_g\n"a,1\nb,2\n', "damaged at line"),
    ],
)
def test_a_table_that_cannot_be_kept_stops_the_call_first(content, cause, cohort, tmp_path):
    (tmp_path / "measurements.csv").write_bytes(content)
    with pytest.raises(lgeseg.InputError, match=cause):
        lgeseg.predict(scan_of(cohort, 1), tmp_path, model=Oracle())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]
