"""What was written from a release's manual, or recorded with that release, still works."""

import functools
import gzip
import json
import pkgutil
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
LATER = RELEASE.with_name("release-0.2.0")
TUTORIALS = json.loads((RELEASE / "tutorials.json").read_text())
RELEASES = pytest.mark.parametrize("release", [RELEASE, LATER], ids=lambda path: path.name)


def accepts_every_call(released, now):
    for name, (position, is_required) in released.items():
        if name not in now or position not in (None, now[name][0]) or now[name][1] > is_required:
            return False
    return not any(is_required for name, (_, is_required) in now.items() if name not in released)


@RELEASES
def test_every_name_and_argument(release):
    broken = {}
    for name, released in json.loads((release / "names.json").read_text()).items():
        module, path = name.split(":")
        value = functools.reduce(getattr, path.split("."), pkgutil.resolve_name(module))
        if released and not accepts_every_call(released, now := parameters(value)):
            broken[name] = now
    assert broken == {}


def test_the_check_of_arguments_can_fail():
    released = parameters(lambda a, b=1: None)
    assert accepts_every_call(released, parameters(lambda a=1, b=1, c=1: None))
    for now in (lambda b, a: 0, lambda a, b: 0, lambda a, *, b=1: 0, lambda a, b=1, *, c: 0):
        assert not accepts_every_call(released, parameters(now))


@RELEASES
def test_every_flag_and_subcommand(release):
    magic = json.loads((release / "magic.json").read_text())
    flags = {flag.spelling: flag for flag in FLAGS.values()}
    for name, (placeholder, is_lasting) in magic["flags"].items():
        assert bool(flags[name].kind) == bool(placeholder) and flags[name].lasting >= is_lasting
    assert set(magic["subcommands"]) <= SUBCOMMANDS.keys()


def test_the_pages_on_tables_of_0_2_0_run_and_replay(tmp_path):
    (tmp_path / "replies.jsonl").write_bytes(
        gzip.decompress((LATER / "replies.jsonl.gz").read_bytes())
    )
    with Kernel(tmp_path, env={"CASCADE_REPLAY": "only", "HF_HUB_OFFLINE": "1"}) as kernel:
        kernel.run("%cascade replay import replies.jsonl")
        for cells in json.loads((LATER / "pages.json").read_text()).values():
            kernel.run("%cascade reset")
            shown = [kernel.run(cell, allow_stdin=False).text for cell in cells]
            assert all("| replayed |" in text for text in shown if "(small demo model)]" in text)
    assert "With 95% certainty" in "".join(shown)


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
