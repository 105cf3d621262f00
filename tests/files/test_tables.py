import gzip
import sys

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdcs_lite import InputError, files

TABLE = [[1.5, -2], [0.03, 4e-3], [1000.25, 6]]
COLUMN = [[1.5], [-2], [0.03]]
SIX = [[1.5, 2.5, 0.5], [0.2, 0.1, 0.7], [0.9, 0.3, 0.4], [0.6, 0.8, 0.1], [0.2, 0.7, 0.5]]
ROWS = "".join(",".join(map(str, row)) + "\n" for row in SIX)
LVM = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nTime\t10:15:00.25\n***End_of_Header***\t\n\t\n"
    "Channels\t2\t\t\nSamples\t3\t3\t\nX0\t0.0E+0\t0.0E+0\t\nDelta_X\t0.001\t0.001\t\n"
    "***End_of_Header***\t\t\t\nX_Value\tDetector\tLamp\tComment\n"
    "0.000\t1.5\t1.2\tlamp on; warm\n0.001\t-2.0\t1.2\n0.002\t0.03\t1.2\n"
)


def read_text(folder, text, **options):
    (folder / "t.csv").write_bytes(text.encode())
    return files.read_array(folder / "t.csv", **options).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.5,-2\n0.03,4e-3\n1000.25,6\n", TABLE),
        ("\ufeffRun 7, lamp on\r\n\r\nplus;minus\r\n1,5;-2\r\n;\r\n0,03;4E-3\r\n1.000,25;6", TABLE),
        ("# comment\n 1.5   \u22122\n.03\t+4e-3 \n1000.25 6\n", TABLE),
        ("1,5\t-2\t\n0,03\t0,004\t\n1000,25\t6\t\n", TABLE),
        ('"+","-"\r"1,5","-2"\r"0,03","0,004"\r"1000,25","6"\r', TABLE),
        (',a,b\n,1.5,-2\n,0.03,0.004\n,"1,000.25",6\n', TABLE),
        ("1.5 | -2\n0.03 | 0.004\n1000.25 | 6", TABLE),
        ("2026-01-02 12:00\nvolts\n1,5\n-2\n0,03\n", COLUMN),
        ("Channel 1\n1.5,\n-2,\n0.03,\n", COLUMN),
        ("Image 64 64\n1.5,-2\n0.03,4e-3\n1000.25,6\n", TABLE),
        ("Row 1,Row 2\n1.5,-2\n0.03,4e-3\n1000.25,6\n", TABLE),
        ("1,5 -2 0,03", [[1.5, -2, 0.03]]),
        ("0E+00,2.5E+03\n1E+00,-2E-01", [[0, 2500], [1, -0.2]]),
        ("time,volts,by\n12:00:01,1.5,Ann\n12:00:02,-2,Ann\n12:00:03,０.03,Bo", COLUMN),
        ("2\xa0436,5;1\n", [[2436.5, 1]]),
        ("306,323,304\n150,162,149\n", [[306, 323, 304], [150, 162, 149]]),
        ("244.9541,266.1293\n1.5,-2.5\n", [[244.9541, 266.1293], [1.5, -2.5]]),
        ("1, 5, 30\n", [[1, 5, 30]]),
        ("plus,minus\n12,34\n56,78\n", [[12, 34], [56, 78]]),
        ("12,-34\n56,78\n", [[12, -34], [56, 78]]),
        (",0\n0,1.5\n1,2.5\n2,3.5\n3,4.5\n", [[1.5], [2.5], [3.5], [4.5]]),
        ("0,1,2\n" + ROWS, SIX),
        ("a,b\n1,2e-3\n12,05\n", [[1, 0.002], [12, 5]]),
        ("white reference tile,1.5,-2\ndark,0.03,4e-3\nleaf 2,1000.25,6\n", TABLE),
        (
            "white reference tile,1.5,2.5,3.5\ndark,0.1,0.3,0.2\n",
            [[1.5, 2.5, 3.5], [0.1, 0.3, 0.2]],
        ),
        ("white reference tile 1.5 -2\ndark 0.03 4e-3\nleaf 1000.25 6\n", TABLE),
        ("450.5nm,532.1nm,650.0nm\n" + ROWS + "5 rows written\n", SIX),
        ("#1,1.5,-2\n#2,0.03,4e-3\n#3,1000.25,6\n", TABLE),
        ("1.5,-2,lamp on at 12 V\n0.03,4e-3\n1000.25,6\n", TABLE),
        ("1.5 lamp was switched on\n-2\n0.03\n", COLUMN),
        ('"1,273.92",1\n5.5,2.5\n', [[1273.92, 1], [5.5, 2.5]]),
        ('v,note\n1.5,"a;b"\n-2,"c|d\n7,e"\n0.03,"5"" lens"\n', COLUMN),
        ("v,note\n1.5,a\tb\n-2,c;d\n0.03,n/a\n", COLUMN),
        ("sample 1\t1.5\t-2\nsample 2\t0.03\t4e-3\nsample 3\t1000.25\t6\n", TABLE),
        ("volts\n1.5\n-2\n0.03\nEnd of data\nPoints: 3\n", COLUMN),
        ("a,b\n1.5,-2\na,b\n0.03,4e-3\n1000.25,6\nTotal,1001.78\n", TABLE),
        ("Samples,3\n12:00:01,1.5\n12:00:02,-2\n12:00:03,0.03\n", COLUMN),
        ("1.5 V\n-2 V\n0.03 V\n", COLUMN),
        ("+1.5E+00VDC\n-2.0E+00VDC\n+3.0D-02VDC\n", COLUMN),
        ("1.5\n#9.5\n-2 # odd\n% note\n0.03\n", COLUMN),
        ("[1.5, -2, 0.03]", [[1.5, -2, 0.03]]),
        ("0.5+2i,1-0.25i\n3,-1i\n", [[0.5 + 2j, 1 - 0.25j], [3, -1j]]),
        (" (5e-01+2e+00j)  (1e+00-2.5e-01j)\n", [[0.5 + 2j, 1 - 0.25j]]),
        ("0.5+2I,1-0.25J\n3,-1i\n", [[0.5 + 2j, 1 - 0.25j], [3, -1j]]),
        ("   0.5 + 2.0i   1.0 - 0.25i\n", [[0.5 + 2j, 1 - 0.25j]]),
    ],
)
def test_text_as_people_save_it(tmp_path, text, expected):
    assert read_text(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("X,CH1,CH2,Start,\nSequence,Volt,Volt,0.0e+00,\n0,1.5,7,\n1,-2,7,\n2,0.03,7,\n", 1),
        ("X,CH1,CH2,Start,\nSequence,Volt,Volt,0.0e+00,\n0,1.5,7,\n1,-2,7,\n2,0.03,7,\n", "ch1"),
        ("Record Length,3e+00,,0.0,1.5,\n,,,0.1,-2,\nSource,CH1,,0.2,0.03,\n", 4),
        ("t,a,b\n12:00:01,1.5,\n12:00:02,-2,n/a\n12:00:03,0.03,4\n", 1),
        ("a,b\n,1.5\n2.5,-2\n3.5,0.03\n", "b"),
        ("# time signal\n0.1 1.5\n0.2 -2\n0.3 0.03\n", "signal"),
        ("Time (s);Signal (V)\n0,1;1,5\n0,2;-2\n0,3;0,03\n", "Signal"),
        ("Pixels: 3\n>>>>>Begin<<<<<\n400.1\t1.5\n400.5\t-2\n400.9\t0.03\n>>>>>End<<<<<\n", 1),
        ('"a" "b"\n"1" 1.5 7\n"2" -2 7\n"3" 0.03 7\n', "a"),
        ("Time (s) Signal (V)\n0.1 1.5\n0.2 -2\n0.3 0.03\n", "Signal"),
        ("a,b,c\n0.1,1.5,7.5\n0.2,-2,7.5\nstop,0.03,7.5\n", "b"),
        ("name,v,w\na,1.5,7,ok\nb,-2,7,ok\nc,0.03,7,ok\n", "v"),
        (LVM, "Detector"),
        (LVM.replace(".", ","), 1),
    ],
)
def test_columns_count_as_in_the_file(tmp_path, text, column):
    assert read_text(tmp_path, text, column=column) == COLUMN
    assert files.read_array(f"{tmp_path / 't.csv'}:{column}").tolist() == COLUMN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("12,34\n56,78\n", "decimal="),
        ("Exposure 10\n12,34\n56,78\n", "decimal="),
        ("1,234;5,678\n", "decimal="),
        ("2.436;12\n923;1.514\n", "decimal="),
        ("1.5\nbroken\n2.5\n", "line 2: 'broken'"),
        ("1.5\nbroken\n2.5\n3.5\n", "line 2: 'broken'"),
        ("1.5x\n2.5\n", "line 1"),
        ("#N/A\n2.5\n", "line 1"),
        ("a,b\nabout 1.5,2.5\n3.5,4.5\n5.5,6.5\n", "line 2: 'about 1.5"),
        ("NULL\n2.5\n", "line 1: 'NULL'"),
        ("a,b\nmissing,1.5\n2.5,3.5\n4.5,5.5\n", "line 2: 'missing'"),
        ("None;?;1,5\n2,5;3,5;4,5\n", "line 1: 'None'"),
        ("1.5,,2.5\n", "empty"),
        ("1 2 3\n4 5\n", "line 2 has 2 values"),
        ("1,5;2.5\n", "'(2.5|1,5)'"),
        ("#DIV/0!,1.5\n2.5,3.5\n", "line 1"),
        ("1.5 V\n900 mV\n1.2 V\n", "has another unit"),
        ("450,532,650\n" + ROWS, "header_lines=1"),
        ("450.5,532.1,632.8\n" + ROWS, "header_lines=1"),
        ("0\n1.5\n2.5\n0.5\n0.7\n", "header_lines=1"),
        ("1,0.5\n2,0.7\n3,0.1\n4,0.2\n", "t.csv:0- takes all"),
        ("#A,1.5\nB,0.03\nC,2.5\n", "a label or a comment"),
        ("t,v\n12:00:01,\n12:00:02,1.5\n12:00:03,2.5\n", "line 2: the cell in column 1"),
        ("volts\nabout 1.5\n2.5\n3.5\n", "line 2: 'about"),
        ("white reference tile,1.5,2.5,3.5\n" + ROWS, "line 1"),
        ("title\n", "no rows"),
    ],
)
def test_unclear_text_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"t\.csv: .*{cause}"):
        read_text(tmp_path, text)


def test_options_settle_each_question(tmp_path):
    assert read_text(tmp_path, "12,34\n56,78\n", decimal="comma") == [[12.34], [56.78]]
    assert read_text(tmp_path, "12,34\n56,78\n", decimal="point") == [[12, 34], [56, 78]]
    assert read_text(tmp_path, "1,234;5,678\n", decimal="point") == [[1234, 5678]]
    assert read_text(tmp_path, "450,532,650\n" + ROWS, header_lines=1) == SIX
    assert read_text(tmp_path, "450,532,650\n" + ROWS, header_lines=0) == [[450, 532, 650], *SIX]
    assert read_text(tmp_path, "1,0.5\n2,0.7\n3,0.1\n4,0.2\n", column="0-")[3] == [4, 0.2]
    assert files.read(tmp_path / "t.csv", width=2).array.shape == (4, 2)
    assert files.read(tmp_path / "t.csv", width=1).array.shape == (4, 1)


def test_lost_values_keep_their_places(tmp_path):
    np.testing.assert_equal(
        read_text(tmp_path, "OVER\n1.5\n****\n2.5"), [[np.nan], [1.5], [np.nan], [2.5]]
    )
    assert "NaN for 'OVER' on line 1" in files.read(tmp_path / "t.csv").description
    values = read_text(tmp_path, "0.1,RNG!\n0.2,1.5\n0.3,\n0.4,2.5\n", column=1, gaps=True)
    np.testing.assert_equal(values, [[np.nan], [1.5], [np.nan], [2.5]])


def test_a_table_reports_what_it_holds(tmp_path):
    (tmp_path / "t.lvm").write_text(LVM)
    [table] = files.contents(tmp_path / "t.lvm").values()
    assert (table.headings[:2], table.lines) == (["X_Value", "Detector"], (12, 14))
    taken = files.read(tmp_path / "t.lvm", column=1)
    assert taken.description == "3 values from column 1 (Detector), lines 12 to 14"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252", "cp1251"])
def test_encodings_and_compression(tmp_path, encoding):
    content = "U in µV\tT in °C\r\n1,5\t-2\r\n0,03\t0,004\r\n1000,25\t6\r\n".encode(encoding)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(content))
    assert files.read_array(tmp_path / "t.csv.gz", column="U in µV,1").tolist() == TABLE


def test_workbooks(tmp_path, monkeypatch):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Notes only"])
    sheet = book.create_sheet("Run")
    for row in (["Run 7"], [], [None, "plus", "minus"], *([None, *row] for row in TABLE)):
        sheet.append(row)
    book.save(path)
    assert (
        files.read_array(path).tolist()
        == files.read_array(path, column="1,minus").tolist()
        == TABLE
    )
    book.create_sheet("Dark").append([0.5, 0.25])
    book.save(path)
    with pytest.raises(InputError, match="sheets Run, Dark"):
        files.read_array(path)
    assert files.read_array(f"{path}:Dark").tolist() == [[0.5, 0.25]]
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r"kdcs_lite\[files\]"):
        files.read_array(path)


@pytest.mark.parametrize(
    "form", ["{:.5f},{:.5f},\n", "12:00:01;{:.5f};{:.5f}\n", "{:.5f} {:.5f}\n"]
)
def test_a_long_trace_with_a_repeated_header(tmp_path, rng, form):
    values = rng.normal(size=(20_000, 2)).round(5)
    header = "Samples,20000\n" + form.replace("{:.5f}", "volts").replace("12:00:01", "time")
    text = header + "".join(form.format(*row) for row in values)
    text = text.replace(".", ",") if ";" in form else text
    assert np.array_equal(read_text(tmp_path, 2 * text), [*values, *values])


def test_a_trace_on_one_line(tmp_path, rng):
    values = rng.normal(size=200_000).round(5)
    text = "\t".join(map(str, values.tolist())).replace(".", ",")
    assert np.array_equal(read_text(tmp_path, f"Trace 1\n{text}\n"), [values])


@given(st.integers(0, 999), st.sampled_from([",", ", ", "\t", " ", " | "]), st.sampled_from("fe"))
def test_plain_text_reads_the_same_with_a_column_of_labels(tmp_path_factory, seed, gap, style):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.getbasetemp()
    table = rng.normal(size=rng.integers(2, 6, 2)) * 10.0 ** rng.integers(-2, 5)
    cells = [[f"{value:.3{style}}" for value in row] for row in table]
    for label in ([], ["ok"]):
        text = "\n".join(gap.join(row + label) for row in cells)
        assert read_text(folder, text) == [[*map(float, row)] for row in cells]
