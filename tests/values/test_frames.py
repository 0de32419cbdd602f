import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import scipy.sparse

from cascade_nb.values.render import render

EAGER = {"polars": pl.from_pandas, "arrow": pa.Table.from_pandas}
LAZY = {
    "polars": lambda frame: pl.from_pandas(frame).lazy(),
    "relation": lambda frame: duckdb.connect().from_arrow(pa.Table.from_pandas(frame)),
    "dataset": lambda frame: pyarrow.dataset.dataset(pa.Table.from_pandas(frame)),
}


def make_frame(rows):
    return pd.DataFrame(
        {
            "n": range(rows),
            "x": np.resize([0.1, np.nan], rows),
            "single": np.full(rows, 0.1, "float32"),
            "text": np.resize(['a,"b"', None], rows),
            "day": pd.date_range(datetime(2026, 1, 1), periods=rows, freq="12h"),
            "price": [Decimal("1.10")] * rows,
        }
    )


def csv_of(value):
    return render(value).text.split("\n")[2:]


@pytest.mark.parametrize("convert", [*EAGER.values(), *LAZY.values()], ids=[*EAGER, *LAZY])
@pytest.mark.parametrize("rows", [1, 16, 100])
def test_a_small_table_of_any_library_is_whole(convert, rows):
    frame = make_frame(rows)
    assert csv_of(convert(frame)) == csv_of(frame)
    assert render(convert(frame)).portion is None


@pytest.mark.parametrize("convert", EAGER.values(), ids=EAGER)
def test_a_large_table_keeps_head_and_tail(convert):
    text, portion = render(convert(pd.DataFrame({"n": range(5000)})))
    assert portion == "10 of 5,000 rows" and portion in text
    assert "\n4\n...\n4995\n" in text
    wide = pd.DataFrame(np.zeros((2, 500))).add_prefix("c")
    assert render(convert(wide)).portion == "60 of 500 columns"


@pytest.mark.parametrize("convert", LAZY.values(), ids=LAZY)
def test_a_long_lazy_table_says_that_it_has_more(convert):
    text, portion = render(convert(pd.DataFrame({"n": range(101)})))
    assert portion == "10 of over 100 rows" and portion in text
    assert text.endswith("\n8\n9\n...")


@pytest.mark.parametrize("make", [pl.Series, pa.array, lambda n: pa.chunked_array([n])])
def test_a_column_is_whole(make):
    assert csv_of(make(list(range(40)))) == ["value", *map(str, range(40))]


def test_empty_tables():
    assert "0 rows x 0 columns" in render(pl.DataFrame()).text
    assert csv_of(pl.DataFrame({"a": []})) == csv_of(pa.table({"a": []})) == ["a"]


def test_polars_needs_neither_pandas_nor_arrow():
    code = (
        "import sys; sys.modules.update(pandas=None, pyarrow=None); import polars;"
        "from cascade_nb.values.render import render;"
        "print(render(polars.LazyFrame({'a': [1, None]})).text)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("a\n1\nNA\n")


def test_a_styler_gives_what_it_shows():
    styler = pd.DataFrame({"a": [1, 2], "secret": [3, 4]}).style.hide(["secret"], axis=1)
    assert csv_of(styler) == ["a", "1", "2"]


@pytest.mark.parametrize(
    ("value", "portion"),
    [
        ({"table": pl.DataFrame({"n": range(500)})}, "10 of 500 rows of an item"),
        (pd.DataFrame({"text": ["x" * 10_000, "y", "z"]}), "part of the long cells"),
        (scipy.sparse.eye(100), "the summary that its library prints"),
    ],
    ids=["nested", "cell", "other"],
)
def test_no_table_is_cut_in_silence(value, portion):
    assert render(value).portion == portion


@pytest.mark.parametrize("dtype", ["Int64", "string", object])
def test_a_missing_label(dtype):
    counts = pd.Series([5, 6], index=pd.Index([pd.NA, 1], dtype=dtype))
    assert csv_of(counts) == ["index,value", "NA,5", "1,6"]


def test_numbers_too_long_for_str():
    assert render(10**5000) == ("1" + "0" * 5000, None)
    assert render({"n": -(10**5000)}).text == '{"n": -1' + "0" * 5000 + "}"
    text, portion = render(1 << 10**7)
    assert text == "about 9.0498e+3010299" and portion
    assert render(Fraction(10**5000, 3)).portion


@pytest.mark.parametrize("library", [pd.DataFrame, *EAGER.values()])
@pytest.mark.parametrize("text", ["NA", "NaN", "None", "null"])
def test_text_that_reads_as_a_missing_value_is_told_from_one(library, text):
    rows = pd.DataFrame({"code": [text, None, f'"{text}"', "DE"], "note": ["a,b", "", "c", "d"]})
    _, dtypes, *lines = render(library(rows)).text.split("\n")
    assert lines == ["code,note", f'"{text}","a,b"', "NA,", f'"""{text}""",c', "DE,d"]
    assert dtypes.endswith(f'"{text}" in quotes is text, not a missing value')
    assert "in quotes" not in render(library(rows[1:])).text
