"""How a run's last reply is judged: its status, and the reason in the user's words."""

from collections.abc import Callable
from dataclasses import dataclass

from cascade_nb.budget.refusal import advice_after_cut
from cascade_nb.core.messages import Reply, Request, Status
from cascade_nb.core.protocols import LimitReached
from cascade_nb.exceptions import OutputValidationError


@dataclass
class Ending:
    #: Raises `LimitReached` if the budget would refuse this request.
    check_budget: Callable[[Request], None]

    def limit_to_name(self, limit: LimitReached, next_request: Request) -> LimitReached:
        """Where limits meet, the budget is the one named."""
        try:
            if limit.status != Status.BUDGET:
                self.check_budget(next_request)
        except LimitReached as also_met:
            return also_met
        return limit

    def verdict(self, reply: Reply, limit: LimitReached | None) -> tuple[Status, str | None]:
        status, reason = (limit.status, limit.reason) if limit else (Status.COMPLETED, "")
        is_empty, is_refusal = not reply.content.strip(), reply.finish == "refusal"
        if reply.squeezed_at is not None:
            cut = "the answer short" if reply.finish == "length" else "the tool results to fit"
            advice = "" if status == Status.BUDGET else advice_after_cut(reply)
            status, reason = Status.BUDGET, f"{reason} The budget cut {cut}. {advice}".rstrip()
        elif reply.finish == "length":
            status = Status.TRUNCATED if status == Status.COMPLETED else status
            reason += " The answer hit the model's output limit; raise max_tokens."
        elif reply.finish == "cut":
            status = Status.TRUNCATED if status == Status.COMPLETED else status
            reason += " The service ended the reply before it was complete; try --fresh."
        elif is_refusal:
            reason += " The model refused to answer."
        elif is_empty:
            reason += " The model's reply held no answer."
        if reply.output_problem and not is_refusal:
            if status == Status.COMPLETED:
                raise OutputValidationError(
                    f"The answer did not fit output= in three tries ({reply.output_problem}). "
                    "Simplify the type, describe its fields, use a stronger model, or try --fresh."
                )
            reason += f" The answer did not fit output= ({reply.output_problem})."
        if status == Status.COMPLETED and (is_empty or is_refusal):
            status = Status.FAILED
        return status, reason.strip() or None
