import pytest

from tests.faults.crossing import Case, Crossing, sample

#: Faults that were once found, beside the sample.
ONCE_FAILED = [
    Case("line beside code", "queues_on_a_pool", "budget"),
    Case("bare cell", "leaves_work_behind", "budget"),
    Case("own thread", "queues_on_a_pool", "budget"),
    Case("run_sync", "queues_on_a_pool", "interrupt"),
]


@pytest.fixture(scope="module")
def crossing(tmp_path_factory):
    with Crossing(tmp_path_factory.mktemp("crossing")) as opened:
        yield opened


@pytest.mark.parametrize("case", [*sample(seed=0), *ONCE_FAILED], ids="-".join)
def test_every_limit_holds_on_every_path(crossing, case):
    crossing.play(case)
