"""What the magic keeps between cells, and how a question becomes work and then a kept result."""

import asyncio
import functools
import time
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cascade_nb.api.agent import Agent
from cascade_nb.budget.session import Session
from cascade_nb.core.context import process_wide_sessions
from cascade_nb.core.events import ContextSent, Emit, Event, Notice
from cascade_nb.core.result import RunResult
from cascade_nb.core.text import digest
from cascade_nb.display.batch import BatchReport
from cascade_nb.display.reports import Report, RunReport
from cascade_nb.exceptions import CascadeError, NoAnswer, OutputValidationError
from cascade_nb.notebook.magic import batches
from cascade_nb.notebook.magic.cells import FailedCells, recent_cells
from cascade_nb.notebook.magic.chats import Chats
from cascade_nb.notebook.magic.flags import MagicError, Options, check_effects, merged
from cascade_nb.notebook.magic.mcp_servers import McpServers
from cascade_nb.notebook.magic.passes import Passes, left_out_note
from cascade_nb.notebook.magic.question import Question
from cascade_nb.notebook.magic.resolve import Resolver, check_settings
from cascade_nb.notebook.magic.unfinished import Unfinished
from cascade_nb.notebook.magic.viewed_run import ViewedRun
from cascade_nb.replay.settings import FILE_NAME, FOLDER_NAME
from cascade_nb.toolkits.python.variables import note_holder
from cascade_nb.values.prompt import Prompt, PromptValues, user_message
from cascade_nb.values.template import CUT_REMEDY, fill

_KEPT_IN_A_CHAT = (
    *("agent", "system", "mode", "data", "docs", "tools", "no_tools", "python"),
    *("model", "api_base", "api_key_name", "price", "max_tokens", "temperature", "effort"),
)


class RunStopped(CascadeError):
    """Raised after a stop, so that Run All halts."""


class Workspace:
    def __init__(self, shell: Any, passes: Passes) -> None:
        self.shell, self.passes = shell, passes
        self.store_path = Path.cwd() / FOLDER_NAME / FILE_NAME
        self.servers = McpServers()
        self.resolver = Resolver(shell.user_ns, self.servers, self.store_path)
        self.chats = Chats(passes)
        self.failed_cells = FailedCells(shell.last_execution_result)
        self.budget: Session | None = None
        self.last_session: Session | None = None
        self.unfinished = Unfinished()
        #: The last single run that was no fork, as the question that would go on from it.
        self.last_run: Question | None = None
        self.last_outcome: Any = None
        self.last_report: Report | None = None
        self.spent = 0
        self.on_change: Callable[[], None] = lambda: None

    def put_under(self, budget: Session | None) -> None:
        if self.budget:
            process_wide_sessions.remove(self.budget)
        self.budget = budget
        process_wide_sessions.extend(filter(None, [self.budget]))
        self.on_change()

    def forget_runs(self) -> None:
        self.chats.clear()
        self.unfinished = Unfinished()
        self.last_run = self.last_session = self.last_outcome = self.last_report = None

    def question(
        self, defaults: Options, flags: Options, prompt: str, local: dict[str, Any]
    ) -> Question:
        if not (prompt.strip() or "prompts" in flags):
            raise MagicError("There is no question. Write it under the %%cascade line.")
        place = self.passes.next_place(prompt)
        hidden = self.passes.hidden_from(place).difference(local)
        question = Question(merged(defaults, flags), (flags,), prompt, place, hidden, local=local)
        if "result" in flags:
            raise MagicError("--result is for `%cascade fork STEP`.")
        question = replace(question, name=digest([prompt, flags])[:4])
        if (count := question.options.get("cells")) and "map" not in question.options:
            history = self.shell.history_manager.input_hist_raw
            question = replace(question, context=recent_cells(history, count))
        if "chat" not in question.options:
            return question
        after, kept, notes = self.chats.before(question.options["chat"], place)
        question = replace(question, typed=(kept,), after=after, notes=notes)
        return question.with_flags(flags, defaults)

    def prepare(self, question: Question) -> ViewedRun:
        """Everything is checked here, before any request."""
        options, namespace = question.options, ChainMap(question.local, self.shell.user_ns)
        check_effects(question.typed[-1], options)
        resolver = Resolver(namespace, self.servers, self.store_path, question.hidden)
        agent = resolver.agent(options, question.asked_at)
        rivals = [rival for rival, _ in batches.rivals_of(options, agent, resolver).values()]
        check_settings(question.typed[-1], [one.model for one in rivals or [agent]])
        agent, prompt, notes = _filled(question, agent, namespace)
        if left_out := resolver.left_out(options):
            notes.append(Notice(left_out_note(left_out)))
        if note := resolver.foreign_decorator_note(options):
            notes.append(Notice(note, warning=True))
        if question.after and question.after.pending and agent.approve == "later":
            agent = agent.replace(approve=None)  # Whoever continues the run is there to be asked.
        shared: Options = {
            "max_steps": options.get("max_steps"),
            "output": resolver.output_type(options["output"]) if "output" in options else None,
        }
        start: Callable[..., Any] = functools.partial(agent.run, prompt, after=question.after)
        if is_batch := "map" in options:
            start = batches.batch_start(question, agent, resolver, namespace)
        elif "output" not in options:
            # Otherwise a resumed run would keep a type that `--output none` has removed.
            shared["output"] = str
        session = Session(
            *map(options.get, ("budget", "max_tool_calls", "max_seconds")),
            name="the cell's budget",
            resume_with=question.continuing(),
        )

        async def work(on_event: Emit) -> Any:
            self.last_session = session
            for note in notes:
                on_event(note)
            try:
                with session:
                    return note_holder(await start(on_event=on_event, **shared), options.get("out"))
            finally:
                self.spent += session.totals.spent

        report = BatchReport(question.continuing) if is_batch else RunReport()
        self.last_outcome, self.last_report = None, report
        return ViewedRun(self.shell, work, report, "quiet" in options, "step" in options)

    def conclude(self, question: Question, outcome: Any, error: BaseException | None) -> Any:
        """Keep the outcome, and raise if the cell should halt Run All."""
        if isinstance(error, OutputValidationError):  # `continue` must not replay those answers.
            question = replace(question.with_flags({"fresh": True}), asked_at=time.time())
        problem = error
        if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
            problem = RunStopped(f"The work so far is kept. `{question.continuing()}` carries on.")
            problem.partial = outcome
        elif error is None and isinstance(outcome, RunResult) and not outcome.content:
            how = f" `{question.continuing()}` carries on." * (outcome.status != "budget")
            problem = NoAnswer(f"{outcome.reason}{how}")
            problem.partial = outcome
        if outcome is not None:
            self._keep(question, outcome, has_halted=problem is not None)
        self.on_change()
        if problem:
            raise problem
        return outcome

    def _keep(self, question: Question, outcome: Any, has_halted: bool) -> None:
        options, self.last_outcome = question.options, outcome
        batch = self.last_report if isinstance(self.last_report, BatchReport) else None
        if "out" in options and not (batch and batch.holds_no_work):
            self.shell.user_ns[options["out"]] = outcome
        if isinstance(outcome, RunResult):
            resumed = replace(question, prompt=None, after=outcome, context="", notes=())
            self.unfinished.note(resumed, outcome.status == "completed", has_halted)
            self.last_run = self.last_run if question.is_fork else resumed
            if "chat" in options:
                typed = functools.reduce(merged, question.typed, Options())
                kept = {name: typed[name] for name in _KEPT_IN_A_CHAT if name in typed}
                self.chats.record(options["chat"], question.place, outcome, kept)
        elif batch:
            if not batch.ended_early:  # Only a complete sample leads on to the whole table.
                question = question.with_flags({"sample": None})
            self.unfinished.note(question, batch.is_finished, has_halted)


def _filled(
    question: Question, agent: Agent, namespace: Mapping[str, Any]
) -> tuple[Agent, Prompt | None, list[Event]]:
    """The agent and the prompt with their braces filled, and what the user should know of that."""
    options, prompt = question.options, question.prompt
    values = PromptValues(agent.max_result_chars)
    if "raw" not in options:
        if "system" in options:
            agent = agent.replace(instructions=fill(options["system"], namespace, values.show))
        if values.files:
            raise MagicError("--system takes text alone. Name the image or PDF in the prompt.")
        if prompt and "map" not in options:
            prompt = fill(prompt, namespace, values.show)
    notes: list[Event] = [
        Notice(f"Of a value in the prompt, the model saw {portion}. {CUT_REMEDY}", warning=True)
        for portion in values.portions
    ]
    notes += map(Notice, question.notes)
    if prompt and question.context:
        prompt = f"{question.context}\n\n{prompt}"
    filled = prompt and values.prompt(prompt)
    if question.context and filled and (message := user_message(filled)):
        notes.append(ContextSent(message.content))
    return agent, filled, notes
