"""Earlier results, and containers of files, as values in a prompt."""

import pandas as pd
import pytest
from PIL import Image

from cascade_nb import Agent, File, ScriptedModel, WorkflowConfigurationError
from cascade_nb.values.prompt import PromptValues
from cascade_nb.values.template import fill

RED, BLUE = (File(Image.new("RGB", (4, 4), colour)) for colour in ("red", "blue"))


def filled(value):
    values = PromptValues(1000)
    prompt = values.prompt(fill("{x}", {"x": value}, values.show))
    return prompt if isinstance(prompt, str) else [part for part in prompt if part]


def test_an_earlier_result_gives_its_answer():
    result = Agent(model=ScriptedModel(["Paris"])).run_sync("Capital?")
    assert [filled(result), filled({"a": result})] == ["Paris", '{"a": "Paris"}']
    with pytest.raises(WorkflowConfigurationError, match="has no answer"):
        filled(Agent(model=ScriptedModel([""])).run_sync("Capital?"))


@pytest.mark.parametrize(
    ("value", "parts"),
    [
        ([RED, BLUE], [RED, BLUE]),
        ({"before": RED, "after": RED}, ["before: ", RED, "\nafter: ", RED]),
        (pd.Series([RED, None, BLUE], index=[*"abc"]), ["a: ", RED, "\nb: null\nc: ", BLUE]),
        ({"old": [RED], "note": "x"}, ["old: 1: ", RED, "\nnote: x"]),
        (pd.DataFrame({"id": [7], "photo": [BLUE]}), ["0: id: 7\nphoto: ", BLUE]),
    ],
)
def test_each_picture_is_sent_after_its_key(value, parts):
    assert filled(value) == parts


def test_too_many_files_are_refused_and_not_cut():
    with pytest.raises(WorkflowConfigurationError, match="over 200"):
        filled([RED] * 201)
