"""What was written against release 0.1.0, or recorded with it, still works."""

import functools
import importlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cascade_nb.notebook.magic.flags import FLAGS
from cascade_nb.notebook.magic.subcommands import SUBCOMMANDS
from tests.compat.surface import parameters
from tests.support.kernel import Kernel

RELEASE = Path(__file__).with_name("release-0.1.0")
NAMES, MAGIC, TUTORIALS = (
    json.loads((RELEASE / f"{name}.json").read_text()) for name in ("names", "magic", "tutorials")
)
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def accepts_every_call(released, now):
    # No call can tell what *args and **kwargs are named.
    released, now = (
        [["*" if "VAR" in kind else name, kind, default] for name, kind, default in listed]
        for listed in (released, now)
    )
    in_order = [one for one in released if one[1] in POSITIONAL]
    added = [one for one in now if one[0] not in [old[0] for old in released]]
    return (
        now[: len(in_order)] == in_order
        and all(one in now for one in released)
        and not any(default == "required" and "VAR" not in kind for _, kind, default in added)
    )


def test_every_name_and_argument():
    broken = {}
    for name, released in NAMES.items():
        module, path = name.split(":")
        value = functools.reduce(getattr, path.split("."), importlib.import_module(module))
        if released and not accepts_every_call(released, now := parameters(value)):
            broken[name] = now
    assert broken == {}


def test_the_check_of_arguments_can_fail():
    one, other = ([name, "POSITIONAL_OR_KEYWORD", "required"] for name in "ab")
    assert not accepts_every_call([one, other], [other, one])
    assert not accepts_every_call([one], [one, other])


def test_every_flag_and_subcommand():
    flags = {f.spelling: [f.kind and f.kind.placeholder, f.lasting] for f in FLAGS.values()}
    assert {name: flags.get(name) for name in MAGIC["flags"]} == MAGIC["flags"]
    assert set(MAGIC["subcommands"]) <= SUBCOMMANDS.keys()


def test_the_command_that_prepares_a_model():
    command = [sys.executable, "-m", "cascade_nb.providers.local", "--help"]
    assert "360m" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", TUTORIALS)
def test_its_tutorials_replay_with_no_request_and_no_download(name, tmp_path):
    shutil.copytree(RELEASE, tmp_path, dirs_exist_ok=True)
    cache = tmp_path / "cache"
    env = {"CASCADE_REPLAY": "only", "XDG_CACHE_HOME": str(cache), "HF_HUB_OFFLINE": "1"}
    with Kernel(tmp_path, env=env, load=False) as kernel:
        shown = [
            kernel.run(cell["source"], fails=cell["raises"], allow_stdin=False).text
            for cell in TUTORIALS[name]
        ]
    from_a_real_model = [text for text in shown if "local/SmolLM2" in text and "|" in text]
    assert all("| replayed |" in text for text in from_a_real_model)
    assert from_a_real_model or any("scripted" in text for text in shown)
    assert not list(cache.rglob("*.gguf"))
