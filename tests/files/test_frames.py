import gzip
import io
from datetime import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from elsewise import InputError
from elsewise.files import frames, sheet_writers
from elsewise.files.frames import Typist, all_cells, read_frame
from elsewise.files.sheet_writers import with_changes, writer_for
from elsewise.files.sheets import open_sheet

CLEAN = """\
id,age,income,ratio,housing,phone
A1,34,52000,0.25,own,True
A2,51,1200,1.5,rent,False
A3,23,,0.125,None,True
A4,45,7300,2.75,for free,False
"""
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
            return path
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in content.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(path)
        return path

    return save


def rows_of(frame):
    return [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]


@pytest.mark.parametrize("like", [None, EXPECTED])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("52000", '"52,000"').replace("1200", '"$1,200"'),
        SEMICOLONS.replace("52000", "52.000").replace("1200", "1.200").replace("7300", "7.300"),
        SEMICOLONS.replace("52000", "52\u00a0000"),
        "sep=;\nRejected, in May\n\n" + SEMICOLONS + ";;;;;\n",
        "Who,Who,Money,Money,,\n" + CLEAN,
        "".join(f",{line},\n\n" for line in CLEAN.splitlines()),
        CLEAN.replace("True", " TRUE").replace("own", " own "),
    ],
)
def test_a_table_as_people_save_it_is_what_pandas_reads_from_a_clean_one(saved, text, like):
    pd.testing.assert_frame_equal(read_frame(saved(text), like), EXPECTED)


def test_every_format_gives_the_same_table(saved, tmp_path):
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    book = {"Notes": [["Made in May"], ["by us"]], "Rows": [["A title"], [], *([None, *r] for r in rows_of(EXPECTED))]}
    tabs = saved(CLEAN.replace(",", "\t"), "t.tsv.gz")
    for path in (tmp_path / "t.parquet", saved(book, "T.XLSX"), saved(CLEAN, "t.csv.gz"), tabs):
        pd.testing.assert_frame_equal(read_frame(path), EXPECTED)
        pd.testing.assert_frame_equal(read_frame(path, EXPECTED), EXPECTED)


def test_rows_take_the_spelling_and_types_of_the_data(saved):
    data = pd.DataFrame(
        {
            "Net income": np.float32([1.5, 2]),
            "zip": ["007", "012"],
            "home": pd.Categorical([" Own", "Rent"], ["Rent", " Own"], ordered=True),
            "band": pd.Categorical([1, 2]),
            "phone": [True, False],
            "car": [0, 1],
            "count": np.int8([1, 2]),
            "since": pd.to_datetime(["2024-01-31", "2024-02-01"]),
        }
    )
    text = "NET_INCOME ,zip,home,band,phone,car,count,since\n1.5,7,own,1.0,yes,FALSE,1.0,2024-01-31\n"
    pd.testing.assert_frame_equal(read_frame(saved(text), data), data[:1])
    odd = read_frame(saved("home,count\nboat,300\n,2.5\n"), data)
    assert odd["count"].tolist() == [300, 2.5] and odd["home"][0] == "boat" and odd["home"].isna()[1]


def test_the_model_decides_between_a_category_and_a_missing_value(saved):
    sheet = open_sheet(saved("region,pet,kids\nNA,None,1\neu,cat,2\n,NA,01\n"))
    levels = {"region": ["NA", "EU"], "pet": ["cat", np.nan], "kids": ["1", "2", "3+"]}
    frame = Typist(sheet, levels=levels).whole(all_cells(sheet))
    assert rows_of(frame)[1:] == [["NA", None, "1"], ["EU", "cat", "2"], [None, None, "1"]]
    sheet = open_sheet(saved("pet\ncat\ncta\n"))
    with pytest.warns(UserWarning, match="Line 3 .* Did you mean 'cat'"):
        Typist(sheet, levels=levels).whole(all_cells(sheet))


def test_codes_and_odd_categories_stay_as_pandas_reads_them(saved):
    lines = (f"{['0', '1', '2', '3+'][n % 4]},{'A' * (n % 3 == 0)}{n}, {'ab'[n % 2]}\n" for n in range(40))
    text = "kids,ticket,spaced\n" + "".join(lines)
    pd.testing.assert_frame_equal(read_frame(saved(text)), pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A title\n\n" + CLEAN.replace("A1", '"A\n1"').replace("51", "old"), "Line 6 of .* 'old' for 'age'"),
        (CLEAN.replace("52000", "52,000"), "Line 2 of .* under no column name"),
        (CLEAN.replace("rent", '"rent'), "quotation mark .* line 3"),
        ('id,income\na,"1,200"\nb,"52,000"\n', "Line 2 of .* '1,200' for 'income', which may have a decimal mark"),
        ("id;income\na;1.200\nb;3\n", "may have a decimal mark"),
        (CLEAN.split("\n", 1)[1], "Add a header row"),
        (CLEAN.split("\n", 1)[0], "no rows"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_read_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_frame(saved(text))


def test_the_data_settles_what_1200_with_a_mark_means(saved):
    path = saved("id;x\na;1,200\n")
    assert read_frame(path, pd.DataFrame({"x": [0, 5000]}))["x"][0] == 1200
    assert read_frame(path, pd.DataFrame({"x": [0.5, 3]}))["x"][0] == 1.2
    with pytest.raises(InputError, match="decimal mark"):
        read_frame(path, pd.DataFrame({"x": [0.5, 5000]}))


def test_totals_and_footnotes_are_left_out_but_no_row_is(saved):
    with pytest.warns(UserWarning, match="is left out") as warned:
        frame = read_frame(saved(CLEAN + "A5,,,,,\nTotal,153,60500,4.625,,\n\nSource: the bank, May\n"))
    assert frame["id"].tolist() == ["A1", "A2", "A3", "A4", "A5"] and len(warned) == 2


def test_a_workbook_with_two_such_tables_needs_the_sheets_name(saved):
    path = saved({"May": rows_of(EXPECTED), "June": rows_of(EXPECTED[:2])}, "t.xlsx")
    with pytest.raises(InputError, match=r"several sheets: 'May', 'June'.*t\.xlsx:May"):
        read_frame(path, EXPECTED)
    assert len(read_frame(f"{path}:June")) == 2
    with pytest.raises(InputError, match=r"Row 2 of .* '=1\+1' for 'age'"):
        read_frame(saved({"s": [["id", "age"], ["a", "=1+1"]]}, "t.xlsx"), EXPECTED)


def test_too_large_a_table_is_refused(saved, monkeypatch):
    monkeypatch.setattr(frames, "MOST_CELLS_PER_TABLE", 10)
    with pytest.raises(InputError, match="over 10 cells"):
        read_frame(saved(CLEAN))


def rewritten(path, changes, mark="."):
    """Copy a table a row at a time, with new values for some cells of its last row."""
    sheet = open_sheet(path)
    target = path.with_name("out" + sheet.ending)
    writer = writer_for(target, sheet.header, sheet)
    chunks = [cells for cells, _ in sheet.chunks(1)]
    old = Typist(sheet, needed=changes).whole(chunks[-1])
    for name, value in changes.items():
        chunks[-1][name] = with_changes(chunks[-1][name], old[name], pd.Series([value]), sheet.ending, mark)
    for cells in chunks:
        writer.add(cells, mark)
    writer.close()
    return target


def test_a_csv_file_keeps_its_cells_and_its_ways(saved):
    head = 'Id;big;when;note;x;y\n007;1234567890123456789;31.01.2024;" a;""b""\nc ";1,50;+44 20 7946\n'
    written = rewritten(saved(head + "008;;;=1+1;2,50;@SUM(A1)\n"), {"x": 0.1 + 0.2}, ",")
    assert written.read_text() == head + "008;;; =1+1;0,30000000000000004; @SUM(A1)\n"


def test_a_workbook_keeps_its_cells_and_holds_no_formula(saved, monkeypatch):
    rows = [["=id", "when", "x", "ok"], ["007", datetime(2024, 1, 31), 1.5, True], ["=1+1", None, 2, False]]
    monkeypatch.setattr(sheet_writers, "ROWS_PER_WORKSHEET", 2)
    book = openpyxl.load_workbook(path := saved({"s": rows}, "t.xlsx"))
    book.active["C2"].number_format = "0.0%"
    book.save(path)
    book = openpyxl.load_workbook(rewritten(path, {"x": 0.1 + 0.2}))
    assert book.worksheets[1]["C2"].number_format == "0.0%"
    assert [list(row) for sheet in book for row in sheet.values] == [
        *rows[:2],
        rows[0],
        ["=1+1", None, 0.1 + 0.2, False],
    ]
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)


def test_parquet_keeps_its_types_unless_a_new_value_needs_a_wider_one(tmp_path):
    columns = {
        "id": pa.array([None, 1234567890123456789]),
        "tags": pa.array([["a"], []]),
        "sum": pa.array([Decimal("1.10"), Decimal("2.20")]),
        "home": pa.array(pd.Categorical(["own", "own"], ["rent", "own"], ordered=True)),
        "small": pa.array([1, 2], pa.int8()),
        "count": pa.array([1, 2], pa.int8()),
        "single": pa.array([1, 2], pa.float32()),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    changes = {"sum": 3.3, "home": "rent", "small": 3.0, "count": 300, "single": 0.1}
    before, after = pq.read_table(tmp_path / "t.parquet"), pq.read_table(rewritten(tmp_path / "t.parquet", changes))
    first, last = before.to_pylist()
    assert after.to_pylist() == [first, last | changes | {"sum": Decimal("3.30")}]
    assert after.schema.types == [*before.schema.types[:5], pa.int64(), pa.float64()]
    assert list(after.to_pandas()["home"].cat.categories) == ["rent", "own"]
