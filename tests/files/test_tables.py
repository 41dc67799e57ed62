import datetime as dt
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sojourn as sj
from sojourn.files.atomic import atomic_write

PLAIN = """id,seen,state,weight,n
007,2021-01-05,None,1071.5,1
007,2021-03-17,NA,NA,2
7,2021-02-03,légère,-0.25,3
"""
SEMICOLONS = PLAIN.replace(",", ";")
EXPECTED = pd.DataFrame(
    {
        "id": ["007", "007", "7"],
        "seen": np.array(["2021-01-05", "2021-03-17", "2021-02-03"], "datetime64[us]"),
        "state": ["None", "NA", "légère"],
        "weight": [1071.5, np.nan, -0.25],
        "n": [1, 2, 3],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return sj.read_table(path, **options)

    return read


def assert_expected(table):
    pd.testing.assert_frame_equal(table.reset_index(drop=True), EXPECTED)


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n", "\n\n,,,,\n  \n"),
        PLAIN.replace("é", "e\u0301").replace("-0.", "\u22120."),
        PLAIN.replace("1071.5", '"1,071.5"'),
        PLAIN.replace("2021-01-05", "5/1/2021").replace("2021-03-17", "17/3/2021"),
        "Visits\n\nExported,2021-04-01\n" + PLAIN,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace(".", ",").replace("1071", "1.071"),
        SEMICOLONS.replace(".", ",").replace("1071", "1\u00a0071"),
    ],
)
def test_ordinary_forms_of_a_file_read_the_same(read, content):
    assert_expected(read(content))


def test_options_settle_what_the_file_does_not(read):
    assert_expected(read(PLAIN.replace("id,seen", " ID,Seen "), expect=["id", "seen"]))
    assert_expected(read("a,b,c,d,e\n" + PLAIN, skip_rows=1))
    assert_expected(read("a,b,c,d,e\n" + PLAIN, expect="state"))
    assert_expected(read(PLAIN.encode("utf-16"), encoding="utf-16"))
    assert_expected(read(PLAIN.replace(",", " "), sep=" "))
    assert_expected(
        read(PLAIN.replace("2021-", "21").replace("-0.", "-."), dates={"seen": "%y%m-%d"})
    )
    assert read("a;b\n1.234;x\n", decimal=",")["a"].tolist() == [1234]
    assert read("a,b\n1.1,x\n1.10,x\n", text=["a"])["a"].tolist() == ["1.1", "1.10"]
    assert read(PLAIN, missing=["NA"])["state"].isna().tolist() == [False, True, False]


def test_cells_keep_their_meaning(read):
    table = read(",long,flag,day,note\n0,9007199254740993,TRUE,1/2/2021,x\n1,,false,3/4/2021\n")
    assert table.columns[0] == "index"
    assert table.iloc[0].tolist() == [0, "9007199254740993", True, "1/2/2021", "x"]
    assert table["note"].isna().tolist() == [False, True]


def test_an_empty_line_in_a_lone_column_is_a_missed_look(read):
    np.testing.assert_array_equal(read("y\n1.5\n\n2.5\n\n")["y"], [1.5, np.nan, 2.5])


def test_messages_name_the_row_of_the_file(read):
    table = read("Title\n\nid,t,y\n1,0,1\n\n1,,2\n")
    with pytest.raises(sj.DataError, match="missing at row 6"):
        sj.Panel(table, "id", "t", "y")


def test_labels_that_differ_only_in_case_are_pointed_out(read):
    content = "id,state\n1,mild\n2,Mild\n"
    with pytest.warns(UserWarning, match=r"'mild' and 'Mild' \(row 3\)") as caught:
        assert read(content)["state"].tolist() == ["mild", "Mild"]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("slip", ["Mild", "mild.", "#REF!", "\x1b[1mmild"])
def test_a_slip_in_a_needed_column_is_refused(slip, read):
    content = f"id,state\n1,{slip}\n2,mild\n3,mild\n"
    with pytest.raises(sj.DataError, match=r"\(row 2\)\. Correct it"):
        read(content, expect=["state"])
    assert read(content, text=["state"])["state"].tolist() == [slip, "mild", "mild"]


def test_blanks_apply_to_parquet(tmp_path):
    sj.write_table(pd.DataFrame({"y": [1, -999], "state": ["?", "a"]}), tmp_path / "a.parquet")
    table = sj.read_table(tmp_path / "a.parquet", missing=["-999", "?"])
    assert table.isna().to_numpy().tolist() == [[False, True], [True, False]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("1,2\n3,4\n", {}, "only numbers"),
        ("a,b\n1,2\n3,4,5\n", {}, "no name for the value '5' in row 3"),
        ("a,b\n" + "1,2\n" * 300 + "3,4,5\n", {}, "line 302"),
        ('a,b\n1,"2\n', {}, "quote"),
        ("a,b;c\n1,2;3\n", {}, "sep="),
        ("a;b\n1.234;x\n", {}, "'1.234'.*decimal="),
        ('a,b\n"1,234",x\n', {}, "'1,234'.*decimal="),
        ("a;b\n1.5;2,5\n", {}, "decimal="),
        ("a,b\nx,1\nTotal,1\n", {}, "Row 3.*totals"),
        (PLAIN.encode("cp1252"), {}, "encoding="),
        (PLAIN, {"encoding": "klingon"}, "no encoding"),
        (PLAIN, {"expect": ["stat"]}, "Did you mean 'state'"),
        (PLAIN, {"dates": {"seen": "%d/%m/%Y"}}, "'2021-01-05'.* row 2"),
        (PLAIN, {"sheet": "one"}, "does not apply"),
        (PLAIN, {"name": "table.xls"}, "Save it as"),
        (PLAIN, {"name": "table.xlsx"}, "not an Excel"),
        (PLAIN, {"name": "table.parquet"}, "not Parquet"),
    ],
)
def test_a_doubtful_file_gets_a_message_that_names_the_cause(read, content, options, message):
    with pytest.raises(sj.DataError, match=message):
        read(content, **options)


def test_the_sheet_with_the_table_is_found(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for name, header in (("old", "x"), ("new", "y")):
        sheet = book.create_sheet(name)
        sheet.append(["day", header])
        sheet.append([dt.date(2021, 1, 5), 1.125])
    path = tmp_path / "book.XLSX"
    book.save(path)
    assert sj.read_table(path, expect=["y"]).loc[2].tolist() == [dt.datetime(2021, 1, 5), 1.125]
    assert sj.read_table(path, sheet="old", decimal=",")["x"].tolist() == [1.125]
    with pytest.raises(sj.DataError, match="sheet=: 'old', 'new'"):
        sj.read_table(path)


def test_cav_reads_as_pandas_reads_it(shared):
    path = shared / "data/cav.csv"
    table = sj.read_table(path, missing=["NA"]).reset_index(drop=True)
    pd.testing.assert_frame_equal(table, pd.read_csv(path))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_what_is_written_reads_back(tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    sj.write_table(EXPECTED.set_index("id"), path)
    assert_expected(sj.read_table(path))
    labels = ["=1+1", "+x", "-", "@a", "'=b", "#N/A", 'a,"b";\tc']
    sj.write_table(pd.DataFrame({"=name": pd.Categorical(labels), 2: [1, "a", *"bcdef"]}), path)
    assert sj.read_table(path).to_dict("list") == {"=name": labels, "2": [*"1abcdef"]}


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_numbers_survive_exactly(tmp_path_factory, numbers):
    path = tmp_path_factory.mktemp("numbers") / "table.csv"
    sj.write_table(pd.DataFrame({"x": numbers, "y": 1}), path)
    assert sj.read_table(path)["x"].tolist() == numbers


def test_no_label_becomes_a_formula(tmp_path):
    table = pd.DataFrame({"=a": ["=1+1", " @x"], "n": [-1, 2]}, pd.Index(["-b", "007"], name="id"))
    sj.write_table(table, tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().replace('"', "").splitlines()
    assert lines == ["id,'=a,n", "'-b,'=1+1,-1", "007,' @x,2"]
    sj.write_table(table, tmp_path / "t.xlsx")
    rows = openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows()
    assert ["".join(cell.data_type for cell in row) for row in rows] == ["sss", "ssn", "ssn"]
    assert table["=a"].tolist() == ["=1+1", " @x"]


def test_an_input_is_not_overwritten_under_any_name(tmp_path):
    source = tmp_path / "data.csv"
    source.write_text("y\n1\n")
    (tmp_path / "link.csv").hardlink_to(source)
    for name in ("data.csv", "link.csv"):
        with pytest.raises(sj.DataError, match="overwrite an input"):
            sj.write_table(EXPECTED, tmp_path / name, inputs=source)
    assert source.read_text() == "y\n1\n"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.xlsx"
    with atomic_write(path) as file:
        file.write(b"old")
    with pytest.raises(sj.DataError, match="control characters"):
        sj.write_table(pd.DataFrame({"a": ["\x07"]}), path)
    assert [(x.name, x.read_bytes()) for x in tmp_path.iterdir()] == [("out.xlsx", b"old")]
    with pytest.raises(sj.DataError, match="no folder"):
        sj.write_table(EXPECTED, tmp_path / "absent" / "out.csv")


@pytest.mark.parametrize(("module", "suffix"), [("openpyxl", ".xlsx"), ("pyarrow", ".parquet")])
def test_a_missing_extra_says_what_to_install(tmp_path, monkeypatch, module, suffix):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"needs {module}.*pip install .*{module}"):
        sj.read_table(tmp_path / f"table{suffix}")


def long_file(folder, last_rows):
    """Measurements for longer than the rows that are sampled, and then other rows."""
    numbers = np.random.default_rng(0).normal(size=(300, 2)) * [1, 1e-18]
    lines = [f"{x!r},{np.format_float_positional(y)}" for x, y in numbers.tolist()]
    path = folder / "long.csv"
    path.write_text("\n".join(["x,y", *lines, *last_rows, ""]))
    return path, numbers


def test_measurements_are_read_exactly(tmp_path):
    path, numbers = long_file(tmp_path, [])
    np.testing.assert_array_equal(sj.read_table(path), numbers)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["NA,NA", "2,1"], {302: np.nan, 303: 2}),
        ([",", "2,1"], {303: 2}),
        (["n/a,1", '"1,234.5",1'], {302: np.nan, 303: 1234.5}),
    ],
)
def test_late_cells_among_measurements_keep_their_meaning(rows, expected, tmp_path):
    column = sj.read_table(long_file(tmp_path, rows)[0])["x"]
    assert column.iloc[300:].to_dict() == pytest.approx(expected, nan_ok=True)


def test_a_late_stray_separator_is_placed(tmp_path):
    with pytest.raises(sj.DataError, match="line 303"):
        sj.read_table(long_file(tmp_path, ["1,1", "1,2,3"])[0])
