"""`%cascade show STEP`: the request of one step, as text."""

import json

from cascade_nb.core.checks import require
from cascade_nb.core.secrets import hide_secrets
from cascade_nb.display.transcript import Transcript


def request_of_step(run: Transcript, number: int) -> str:
    steps = {step.number: step for step in run.steps if step.asked}
    require(
        number in steps,
        f"The last run asked nothing in a step {number}. "
        + (f"Its steps are {min(steps)} to {max(steps)}." if steps else "It has no steps."),
    )
    step = steps[number]
    assert step.asked
    if step.sent:
        heading = f"Step {number} sent this. Headers, which hold the key, are left out."
    elif step.replayed:
        heading = f"Step {number} was replayed, so nothing was sent. This is the request."
    else:
        heading = f"Step {number} sent nothing over the network. This is the request."
    bodies = [json.loads(body()) for body in step.sent or [step.asked]]
    shown = (json.dumps(body, indent=2, ensure_ascii=False) for body in bodies)
    return hide_secrets(f"{heading}\n" + "\n\nThen it sent:\n".join(shown))
