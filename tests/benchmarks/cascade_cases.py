"""Single-call cases of the Berkeley Function Calling Leaderboard (Apache-2.0), and their scoring.

The data is read from the `bfcl-eval` wheel, which is kept in the user's cache.
"""

import json
import random
import re
import subprocess
import sys
import zipfile
from typing import NamedTuple

from platformdirs import user_cache_path

from cascade_nb import ToolConfig

CACHE = user_cache_path("cascade-nb") / "benchmarks"
RELEASE = "2026.3.23"
CATEGORY = "BFCL_v4_simple_python.json"
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


class Case(NamedTuple):
    id: str
    question: str
    tool: ToolConfig
    #: For each parameter, the values that count as right. "" means that it may be left out.
    allowed: dict

    def is_right(self, calls):
        return len(calls) == 1 and fits_object(calls[0].arguments, self.allowed)


def load_cases(count):
    """A fixed random sample. A larger count extends a smaller one."""
    wheel = CACHE / f"bfcl_eval-{RELEASE}-py3-none-any.whl"
    if not wheel.exists():
        download = ["pip", "download", "--no-deps", f"bfcl-eval=={RELEASE}", "-d", CACHE]
        subprocess.run([sys.executable, "-m", *download], check=True)
    with zipfile.ZipFile(wheel) as archive:
        questions, answers = (
            [json.loads(line) for line in archive.read(f"bfcl_eval/data/{name}").splitlines()]
            for name in (CATEGORY, f"possible_answer/{CATEGORY}")
        )
    pairs = list(zip(questions, answers, strict=True))
    random.Random(0).shuffle(pairs)
    return [_case(*pair) for pair in pairs[:count]]


def _case(question, answer):
    [function], [[message]] = question["function"], question["question"]
    [allowed] = answer["ground_truth"][0].values()
    name = function["name"].replace(".", "_")
    schema = _json_schema(function["parameters"])
    tool = ToolConfig(name, function["description"], schema, lambda **arguments: "")
    return Case(question["id"], message["content"], tool, allowed)


def _json_schema(node):
    """BFCL writes types as Python names them."""
    schema = {key: value for key, value in node.items() if key not in ("type", "optional")}
    if node.get("type", "any") != "any":
        schema = {"type": JSON_TYPES.get(node["type"], node["type"]), **schema}
    if "properties" in node:
        schema["properties"] = {name: _json_schema(p) for name, p in node["properties"].items()}
    if "items" in node:
        schema["items"] = _json_schema(node["items"])
    return schema


def fits_object(given, allowed):
    return given.keys() <= allowed.keys() and all(
        any(_fits(given[name], option) for option in options) if name in given else "" in options
        for name, options in allowed.items()
    )


def _fits(value, wanted):
    if isinstance(wanted, dict):
        return isinstance(value, dict) and fits_object(value, wanted)
    if isinstance(wanted, list):
        is_as_long = isinstance(value, list) and len(value) == len(wanted)
        return is_as_long and all(map(_fits, value, wanted))
    if isinstance(wanted, str):
        return isinstance(value, str) and normalized(value) == normalized(wanted)
    return value == wanted and isinstance(value, bool) == isinstance(wanted, bool)


def normalized(text):
    """BFCL ignores case, spaces and some punctuation."""
    return re.sub(r"[ ,./_*^-]", "", text.lower()).replace("'", '"')
