import dataclasses
import itertools
import json
import os
import subprocess
import sys
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

from cascade_nb import ModelConfig
from cascade_nb.values.render import render


def test_numbers_and_dates():
    value = {
        "total": Decimal("10.10"),
        "day": date(2026, 1, 2),
        "n": np.int64(3),
        "x": float("nan"),
    }
    assert render(value).text == '{"total": 10.10, "day": "2026-01-02", "n": 3, "x": NaN}'
    assert render(np.array([[0.1, 2]], dtype="float32")).text == "[[0.1, 2.0]]"


def test_records():
    @dataclasses.dataclass
    class Point:
        x: int

    class Account(pydantic.BaseModel):
        at: Point
        secret: str = pydantic.Field("hidden", exclude=True)

    assert render(Account(at=Point(1))).text == '{"at": {"x": 1}}'


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@given(st.lists(JSON), st.integers(100, 400))
def test_json_is_whole_or_says_that_it_is_cut(value, limit):
    text, portion = render(value, limit)
    assert len(text) <= limit
    assert "cut" in text if portion else json.loads(text) == value


def test_a_grouped_frame_shows_its_labels():
    sales = pd.DataFrame({"region": ["north", "south"], "total": [0.1 + 0.2, 12345678901.25]})
    assert render(sales.groupby("region").sum()).text == (
        "DataFrame: 2 rows x 1 column\ndtypes: total float64\n"
        "region,total\nnorth,0.3\nsouth,12345678901.25"
    )
    assert "north,1" in render(sales.region.value_counts()).text


def test_awkward_frames():
    frame = pd.DataFrame(
        [[1, None, pd.Timestamp("2026-01-02"), 'a,"b"']], columns=["a", "a", 3, "t"]
    )
    assert render(frame).text.endswith('a,a,3,t\n1,NA,2026-01-02,"a,""b"""')
    assert render(pd.DataFrame()).text.startswith("DataFrame: 0 rows x 0 columns")
    assert render(pd.DataFrame(np.zeros((2, 500)))).portion == "60 of 500 columns"


def test_a_large_frame_keeps_head_and_tail():
    text, portion = render(pd.DataFrame({"n": range(1_000_000)}))
    assert portion == "10 of 1,000,000 rows"
    assert "\n4,4\n...\n999995,999995\n" in text


@pytest.mark.parametrize(
    ("value", "start", "end"),
    [
        ("start" + "x" * 10**7 + "end", "start", "end"),
        (range(10**15), "[0, 1, 2", "999999999999999]"),
        ({n: n for n in range(10**5)}, '{"0": 0', '"99999": 99999}'),
        (np.arange(10**6), "[0, 1", "999999]"),
        (itertools.count(), "[0, 1", "not read further ...]"),
    ],
    ids=["text", "range", "dict", "array", "endless"],
)
def test_large_values_are_cut_and_say_so(value, start, end):
    text, portion = render(value)
    assert text.startswith(start) and text.endswith(end)
    assert 19_000 < len(text) <= 20_000 and "cut" in text and portion


def test_a_value_that_holds_itself():
    loop = []
    loop += [loop, loop]
    assert len(render(loop).text) <= 20_000


def test_pictures_get_one_line():
    axes = Figure().subplots()
    axes.set(title="Sales", xlabel="month")
    assert render(axes).text == "A figure was shown to the user (Sales; x: month)."
    assert "3 x 2 pixels" in render(Image.new("RGB", (3, 2))).text


def test_equal_values_give_equal_text_in_every_process():
    code = (
        "from cascade_nb.values.render import render;"
        "print(render([{'a', 'b', 'c'}, {1, 'x', frozenset('pq')}, object(), lambda: 1]).text)"
    )
    texts = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(texts) == 1


def test_a_models_secrets_are_left_out():
    model = ModelConfig(
        "m", "compatible", "http://me:SECRET@host", "SECRET", extra_body={"a": "SECRET"}
    )
    assert "SECRET" not in render({"model": model}).text


def test_masked_values_are_null():
    assert render(np.ma.array([[1, 2]], mask=[[0, 1]])).text == "[[1, null]]"
