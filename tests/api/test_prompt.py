from types import SimpleNamespace

import pytest

from cascade_nb import WorkflowConfigurationError
from cascade_nb.api.prompt import fill

NAMES = {"region": "north", "nested": "{region}", "d": {"a b": [1, 2]}, "o": SimpleNamespace(x=5)}


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        ("In {region}?", "In north?"),
        ("{o.x} {d[\"a b\"][-1]} {d['a b'][0]}", "5 2 1"),
        ("{nested}", "{region}"),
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
        ("{o.y}", "no attribute 'y'"),
    ],
)
def test_unknown_names(prompt, message):
    with pytest.raises(WorkflowConfigurationError, match=message):
        fill(prompt, NAMES, str)
