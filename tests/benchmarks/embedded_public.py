"""Public tool-calling cases, from the Berkeley Function Calling Leaderboard (Apache-2.0).

They are read from ../shared/tasks/calls.jsonl, beside the checkout. A hash of each case's id puts
it in the half that the recipe was tuned on, or in the half that is only scored. A scored case whose
reply has been read is no fair test, so raise READ_IN_EACH_GROUP before you score a change.
"""

import hashlib
import json
from itertools import permutations
from pathlib import Path

from cascade_nb import ToolConfig
from tests.benchmarks.cascade_cases import fits_object

CASES = Path(__file__).resolve().parents[3] / "shared/tasks/calls.jsonl"
GROUPS = ("irrelevance", "parallel", "simple_python", "live_simple", "multiple")
READ_IN_EACH_GROUP = {"tuning": 0, "scored": 32}


def sample(half, per_group):
    """The groups take turns, so that a run that is cut short still covers them all."""
    cases = sorted(map(json.loads, CASES.read_text("utf-8").splitlines()), key=_hash)
    ours = [case for case in cases if (_hash(case)[-1] % 2 == 0) == (half == "tuning")]
    wanted = slice(READ_IN_EACH_GROUP[half], READ_IN_EACH_GROUP[half] + per_group)
    groups = ([case for case in ours if case["group"] == group][wanted] for group in GROUPS)
    return [case for turn in zip(*groups, strict=False) for case in turn]


def _hash(case):
    return hashlib.sha256(f"28:{case['id']}".encode()).digest()[::-1]


def tools_of(case):
    """The cases come with no results, so every call gets the same bare one."""
    return [
        ToolConfig(tool["name"], tool["description"], tool["parameters"], lambda **_: "Done.")
        for tool in case["tools"]
    ]


def is_right(case, made):
    """Whether `made`, a list of names with arguments, holds just the wanted calls."""
    return len(made) == len(case["calls"]) and are_all_wanted(case, made)


def are_all_wanted(case, made):
    return any(
        all(
            name == wanted["name"] and fits_object(arguments, wanted["arguments"])
            for (name, arguments), wanted in zip(made, order, strict=True)
        )
        for order in permutations(case["calls"], len(made))
    )
