"""A reply's key changes with all that can change the reply, and with nothing else."""

import dataclasses
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cascade_nb import File, ModelConfig
from cascade_nb.core.calls import ToolCall, ToolSpec
from cascade_nb.core.keys import reply_key
from cascade_nb.core.messages import Anchor, Message, Request, Status
from cascade_nb.models.registry import provider_for
from cascade_nb.replay.lookup import Lookup


def picture(colour):
    data = io.BytesIO()
    Image.new("RGB", (4, 4), colour).save(data, "PNG")
    return File(data.getvalue())


def spec(name="a", description="", **properties):
    return ToolSpec(name, description, {"type": "object", "properties": properties})


NUMBER, LONG = {"type": "number"}, "x" * 30_000
#: Each field's values differ in a way that a model can tell, or in a way that it cannot.
MODEL_MATTERS = {
    "name": ["one", "two"],
    "provider": ["compatible", "openai", "anthropic"],
    "base_url": [
        "http://127.0.0.1:1/v1",
        "http://127.0.0.1:2/v1",
        "http://127.0.0.1:1/v2",
        "http://127.0.0.1:1/v1?deployment=a",
        "http://127.0.0.1:1/v1?deployment=b",
    ],
    "max_tokens": [20_000, 30_000],
    "temperature": [None, 0, 1],
    "extra_body": [None, {"seed": 1}, {"seed": 2}],
    "effort": [None, "low", "high"],
}
MODEL_INCIDENTAL = {
    "api_key": [None, "sk-a", lambda: "sk-b"],
    "api_key_name": [None, "MY_KEY"],
    "headers": [None, {"authorization": "Bearer a"}, {"X-Team": "a"}],
    "price": [None, (1, 2)],
    "free_settings": [(), ("seed",)],
    "stream": [True, False],
    "retries": [0, 5],
    "timeout_seconds": [None, 5],
    # A reply to shortened results notes its window instead.
    "context_window": [None, 200_000],
}
REQUEST_MATTERS = {
    "system": ["", "Be brief.", "Be brief. "],
    "tools": [
        (),
        (spec(),),
        (spec("b"),),
        (spec(description="New."),),
        (spec(x=NUMBER, y=NUMBER),),
        (spec(y=NUMBER, x=NUMBER),),
        (spec(), spec("b")),
    ],
    "tools_forbidden": [False, True],
    "wrap_up": [None, Status.BUDGET],
    "output_schema": [None, {"type": "object"}, {"type": "object", "title": "A"}],
    "logprobs": [False, True],
    "draw": [0, 1, 2],
}
HISTORY_MATTERS = {
    "prompt": [["Hi"], ["hi"], ["Hi", picture("red")], ["Hi", picture("blue")], ["Hi\n\n[image]"]],
    "remark": ["", "Let me look."],
    "arguments": [{}, {"x": 1}, {"x": "1"}],
    "result": ["1", "2", f"{LONG}1{LONG}", f"{LONG}2{LONG}"],
    "is_error": [False, True],
    "address": ["0x7f0000000010", "0x7f0000000ab0"],
}
HISTORY_INCIDENTAL = {
    "anchor": [None, Anchor("a", "b", 10)],
}
MATTERS = MODEL_MATTERS | REQUEST_MATTERS | HISTORY_MATTERS
CHOICES = MATTERS | MODEL_INCIDENTAL | HISTORY_INCIDENTAL


def key(picks):
    chosen = {name: CHOICES[name][pick] for name, pick in picks.items()}
    call = ToolCall("1", "a", chosen["arguments"])
    result = f"{chosen['result']} from <Reader object at {chosen['address']}>"
    messages = (
        Message.of("user", chosen["prompt"]),
        Message("assistant", chosen["remark"], (call,), anchor=chosen["anchor"]),
        Message("tool", result, call_id="1", is_error=chosen["is_error"]),
    )
    request = Request(messages, **{name: chosen[name] for name in REQUEST_MATTERS})
    config = ModelConfig(**{name: chosen[name] for name in MODEL_MATTERS | MODEL_INCIDENTAL})
    return reply_key(provider_for(config).identity, Lookup(None).steady(request))


@settings(max_examples=20)
@given(st.fixed_dictionaries({name: st.integers(0, len(v) - 1) for name, v in CHOICES.items()}))
def test_from_any_request_each_change_that_matters_and_no_other_changes_the_key(picks):
    for name, values in CHOICES.items():
        keys = {key(picks | {name: pick}) for pick in range(len(values))}
        assert len(keys) == (len(values) if name in MATTERS else 1), name


def test_no_field_is_left_unjudged():
    def fields(kind):
        return {field.name for field in dataclasses.fields(kind)}

    # A client only supplies the address. A layer below replay does the shortening.
    assert fields(ModelConfig) - CHOICES.keys() == {"client"}
    assert fields(Request) - CHOICES.keys() == {"messages", "shortened"}


@pytest.mark.parametrize("name", ["x-portkey-provider", "X-Model", "anthropic-beta"])
def test_a_header_that_steers_the_reply_is_in_the_key(name):
    def identity(headers):
        config = ModelConfig("one", "compatible", base_url="http://127.0.0.1:1", headers=headers)
        return provider_for(config).identity

    assert len({identity(None), identity({name: "a"}), identity({name: "b"})}) == 3
