from cascade_nb.budget.fitting import Fitter
from tests.faults.simulation import simulate

MUST_OCCUR = [
    *(f"ended {s}" for s in ("completed", "budget", "max_iterations", "max_tool_calls")),
    *(f"ended {s}" for s in ("max_seconds", "stopped", "failed")),
    *(f"call {s}" for s in ("ok", "error", "timeout", "invalid", "denied", "capped", "stopped")),
    *("cascade", "replayed", "eager", "429", "dropped stream", "half arguments", "stops twice"),
    *("files sent", "written call", "settings refused", "settings admitted"),
    *("nested pending", "nested stopped", "nested two deep"),
]


def test_a_slice_of_the_simulation(tmp_path):
    seen, failures = simulate(range(400), tmp_path)
    assert failures == {}
    assert [name for name in MUST_OCCUR if not seen[name]] == []


def test_the_simulation_notices_a_budget_that_does_not_hold(tmp_path, monkeypatch):
    plan = Fitter._plan

    def with_the_full_output_limit(self, request, bound, room):
        return plan(self, request, bound, room)._replace(request=request)

    monkeypatch.setattr(Fitter, "_plan", with_the_full_output_limit)
    _, failures = simulate(range(100), tmp_path)
    assert any("budget: the bill is over it" in failure for failure in failures.values())
