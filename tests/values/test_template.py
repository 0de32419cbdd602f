from datetime import date
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_nb import WorkflowConfigurationError
from cascade_nb.values.template import fill, names_in

NAMES = {"region": "north", "nested": "{region}", "d": {"a b": [1, 2]}, "o": SimpleNamespace(x=5)}
NAMES["day"] = date(2026, 1, 2)


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        ("In {region}?", "In north?"),
        ("{o.x} {d[\"a b\"][-1]} {d['a b'][0]}", "5 2 1"),
        ("{nested}", "{region}"),
        ("{o.x:.2f} {o.x:03d} {o.x:>3} {o.x:.0%} {region!r}", "5.00 005   5 500% 'north'"),
        ("{day:%d %b} {{o.x:.2f}} file_{region} x^{o.x}", "02 Jan {o.x:.2f} file_north x^5"),
        ("{{region}} {{unknown}}", "{region} {unknown}"),
        *(
            (same, same)
            for same in [
                '{"a": {"b": 1}}',
                "{k: v for k, v in d}",
                "{}",
                "{o.x + 1}",
                "{print()}",
                "$region {0}",
                "{region: string} {region:5} {width:100%} {k:v} {a:b} {opacity:.5} {region:}",
                r"\frac{a}{region} \sqrt[3]{d} \frac{x^{n}}{b} \begin{align} x_{i} \sum_{k}",
            ]
        ),
    ],
)
def test_filling(prompt, sent):
    assert fill(prompt, NAMES, str) == sent


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("{reigon}", "Did you mean 'region'"),
        ('{d["a c"]}', "Did you mean 'a b'"),
        ("{reigon:.2f}", "Did you mean 'region'"),
        ("{region:.2f}", "Unknown format code"),
        ("{o.y}", "no attribute 'y'"),
    ],
)
def test_unknown_names(prompt, message):
    with pytest.raises(WorkflowConfigurationError, match=message):
        fill(prompt, NAMES, str)


PIECES = ["{", "}", "{{", "}}", "region", "d", "o", ".", "x", "[", "]", '"', "'", "a b", "0", "()"]
PROMPTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join)


@settings(max_examples=1000)
@given(PROMPTS)
def test_any_prompt_is_filled_or_refused_briefly(prompt):
    try:
        filled = fill(prompt, NAMES, lambda value: "{region}")
    except WorkflowConfigurationError as error:
        assert len(str(error)) < 400
    else:
        assert "north" not in filled
        assert names_in(prompt) or "{{" in prompt or filled == prompt


@given(*[st.text(st.characters(exclude_characters="{}"))] * 2, st.text())
def test_text_around_a_field_and_in_its_value_arrives_as_it_is(before, after, value):
    assert fill(before + "{v}" + after, {"v": value}, str) == before + value + after
