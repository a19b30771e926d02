import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from latentbold.core import limits
from latentbold.core.errors import InputError
from latentbold.tables.columns import column, numbers, stack
from latentbold.tables.files import read_table, table_bytes
from latentbold.tables.selection import select_rows

CLEAN = "onset\tduration\ttrial_type\treward\n1.5\t0\tcafé\t-1\n12.25\t0.5\tbig win\tn/a\n"
SAVED = {
    "commas": CLEAN.replace("\t", ","),
    "semicolons": CLEAN.replace("\t", ";"),
    "decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(".", ","),
    "quoted decimal commas": "\n".join(
        ",".join(f'"{cell}"' for cell in line.split("\t"))
        for line in CLEAN.replace(".", ",").splitlines()
    ),
    "header words": CLEAN.replace("trial_type", "Trial Type"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Unicode text": CLEAN.encode("utf-16"),
    "Windows text": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac lines": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("onset", "Onset").replace("trial_type", "TRIAL_TYPE"),
    "stray spaces": CLEAN.replace("\t", " \t ").replace("\n", " \n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\t\t\t\n\n"),
    "trailing separators": CLEAN.replace("\n", "\t\n"),
    "title": "Bandit task, run 1\n\n" + CLEAN,
    "padded titles": "Bandit task;;;\nExported;2024;;\n" + CLEAN.replace("\t", ";"),
    "separator hint": "sep=;\n" + CLEAN.replace("\t", ";"),
    "typographic minus": CLEAN.replace("-", "−"),
    **{f"missing as {word!r}": CLEAN.replace("n/a", word) for word in ("NA", "NaN", "", "N/A")},
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "events.tsv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path)

    return read


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_file_gives_the_clean_result(read, way):
    table = read(SAVED[way])
    assert list(table) == ["onset", "duration", "trial_type", "reward"]
    assert list(table["trial_type"]) == ["café", "big win"]
    np.testing.assert_array_equal(
        table.drop(columns="trial_type"), [[1.5, 0, -1], [12.25, 0.5, np.nan]]
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tb\n1,234\t2\n", "line 2: '1,234' in column 'a' could have a decimal comma"),
        ("a\tb\tc\n1\t2\t3\n4\t5\n", "line 3: 2 cells under a header of 3"),
        ("a,b\n1,5,2\n2,5,3\n", "line 2: 3 cells under a header of 2"),
        ("a\ta\n1\t2\n", "two columns are 'a'"),
        ("1\t2\n3\t4\n", "numbers where column names belong"),
        ('a\tb\n1\t"x\n2\ty"\n3\tz\n', "line 2: a quotation runs on"),
        ("", "is empty"),
        (b"PK\x03\x04\x00\x00", "not a text file"),
        ("/annex/objects/MD5E-s12--abc.tsv", "datalad get"),
    ],
)
def test_an_ambiguous_file_names_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_labels_and_lists_are_not_numbers(read):
    table = read("onset\tpair\toffered\n0.5\t1_2\t1,2\n1.5\t2_1\t2,3\n")
    assert list(table["pair"]) == ["1_2", "2_1"]
    assert list(table["offered"]) == ["1,2", "2,3"]


def test_errors_name_the_line_after_sorting(read):
    table = read("Title\n\nonset\tRT\n2\tslow\n1\t0.4\n").sort_values("onset")
    with pytest.raises(InputError, match="events.tsv, line 4: column 'rt' holds 'slow'"):
        numbers(table, "rt")
    with pytest.raises(InputError, match="events.tsv: .* 'onsets'. Did you mean 'onset'"):
        column(table, "onsets")


def test_runs_stack_whatever_their_case_and_type(read):
    both = stack([read("Key\tx\n2\t1\n"), read("key\tx\n2\t1\nleft\t2\n")])
    assert list(both["Key"]) == ["2", "2", "left"]


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({"kind": "2"}, [1]),
        ({"kind": ["a", 2]}, [0, 1]),
        ({"x": {"min": 2, "max": 3}}, [1, 2]),
        ({"x": {"missing": True}}, [3]),
        ({"x": "n/a"}, [3]),
        ({"kind": {"not": "a"}, "ok": True}, [2]),
        ({}, [0, 1, 2, 3]),
    ],
)
def test_row_selection(read, where, rows):
    table = read("kind\tx\tok\na\t1\tTRUE\n2\t2\tfalse\nb\t3\tTrue\nb\tn/a\tFALSE\n")
    assert list(np.flatnonzero(select_rows(table, where))) == rows


def test_formulas_stay_text_and_come_back(read):
    table = pd.DataFrame({"=name": ["=1+1", "@x", "-a", "plain"], "x": [-1.0, 2, 3, np.nan]})
    written = table_bytes(table)
    assert not any(line.startswith(tuple("=@-")) for line in written.decode().splitlines())
    assert list(read(written)["=name"]) == list(table["=name"])


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "big.tsv").open("wb") as stream:
        stream.write(b"onset\tduration\n")
        stream.truncate(limits.TABLE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit"):
        read_table(tmp_path / "big.tsv")


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.binary(max_size=60) | st.text('ab1,.;\t\n\r" -e=−', max_size=60).map(str.encode))
def test_any_file_gives_a_table_or_our_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.tsv"
    path.write_bytes(content)
    try:
        table = read_table(path)
    except InputError as error:
        assert "any.tsv" in str(error)
    else:
        assert table.columns.is_unique and table.index.is_unique


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(*[st.floats(allow_infinity=False)] * 2), min_size=1, max_size=8))
def test_numbers_survive_writing_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "numbers.tsv"
    path.write_bytes(table_bytes(pd.DataFrame(rows, columns=["a", "b"])))
    np.testing.assert_array_equal(read_table(path), rows)


def test_tables_are_written_as_pandas_writes_them():
    table = pd.DataFrame(
        {
            "float": [0.1, np.nan, 1e-300, -np.inf],
            "single": np.array([0.1, np.nan, 3, 1e20], np.float32),
            "whole": pd.array([1, None, 3, 3], "Int64"),
            "truth": [True, False, True, True],
            "text": ['say "hi"', None, "a\tb", "two\nlines"],
            "mixed": pd.Series([1, 1.0, True, None], dtype=object),
            "kind": pd.Categorical(["a", None, "b", ""]),
        }
    )
    for part in (table, table[:0], table[["kind"]]):
        theirs = part.to_csv(sep="\t", na_rep="n/a", index=False, lineterminator="\n")
        assert table_bytes(part).decode() == theirs
