"""What the magic keeps between cells, and how a question becomes work and then a kept result."""

import asyncio
import functools
import time
from collections import ChainMap
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cascade_nb.budget.session import Session
from cascade_nb.core.context import process_wide_sessions
from cascade_nb.core.events import Emit, Notice
from cascade_nb.core.result import RunResult
from cascade_nb.display.batch import BatchReport
from cascade_nb.display.reports import RunReport
from cascade_nb.exceptions import CascadeError, OutputValidationError
from cascade_nb.notebook.magic.chats import Chats
from cascade_nb.notebook.magic.flags import MagicError, Options
from cascade_nb.notebook.magic.mcp_servers import McpServers
from cascade_nb.notebook.magic.resolve import Resolver
from cascade_nb.notebook.magic.viewed_run import ViewedRun
from cascade_nb.replay.store import FILE_NAME, FOLDER_NAME
from cascade_nb.values.render import render
from cascade_nb.values.template import CUT_REMEDY, fill


class RunStopped(CascadeError):
    """Raised after a stop, so that Run All halts."""


class NoAnswer(CascadeError):
    """Raised when a run ends without an answer, so that Run All halts."""


@dataclass(frozen=True)
class Question:
    options: Options
    #: As typed. None resumes `after`.
    prompt: str | None
    after: RunResult | None = None
    turn: Hashable = None
    #: The variables of the function that the magic stands in.
    local: dict[str, Any] = field(default_factory=dict)
    asked_at: float = field(default_factory=time.time)


class Workspace:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.store_path = Path.cwd() / FOLDER_NAME / FILE_NAME
        self.servers = McpServers()
        self.resolver = Resolver(shell.user_ns, self.servers, self.store_path)
        self.chats = Chats()
        self.budget: Session | None = None
        self.last_session: Session | None = None
        #: What `%cascade continue` would do, or None if there is nothing left to do.
        self.unfinished: Question | None = None
        self.spent = 0
        self.on_change: Callable[[], None] = lambda: None

    def set_budget(self, dollars: float | None) -> None:
        self.put_under(None if dollars is None else Session(dollars))

    def put_under(self, budget: Session | None) -> None:
        if self.budget:
            process_wide_sessions.remove(self.budget)
        self.budget = budget
        process_wide_sessions.extend(filter(None, [self.budget]))
        self.on_change()

    def question(self, options: Options, prompt: str, local: dict[str, Any]) -> Question:
        if not prompt.strip():
            raise MagicError("There is no question. Write it under the %%cascade line.")
        if "sample" in options and "map" not in options:
            raise MagicError("--sample needs --map DF.")
        if "chat" not in options:
            return Question(options, prompt, local=local)
        if "map" in options:
            raise MagicError("--map runs each row by itself, so it cannot be part of a --chat.")
        turn = self.chats.next_turn(prompt)
        return Question(options, prompt, self.chats.history(options["chat"], turn), turn, local)

    def prepare(self, question: Question) -> ViewedRun:
        """Everything is checked here, before any request."""
        options, namespace = question.options, ChainMap(question.local, self.shell.user_ns)
        resolver = Resolver(namespace, self.servers, self.store_path)
        agent = resolver.agent(options, question.asked_at)
        cuts: list[str] = []

        def show(value: object) -> str:
            text, portion = render(value, agent.max_result_chars)
            if portion:
                cuts.append(f"Of a value in the prompt, the model saw {portion}. {CUT_REMEDY}")
            return text

        prompt, is_batch = question.prompt, "map" in options
        if "raw" not in options:
            if "system" in options:
                agent = agent.replace(instructions=fill(options["system"], namespace, show))
            prompt = fill(prompt, namespace, show) if prompt and not is_batch else prompt
        elif is_batch:
            raise MagicError("--map fills {column} in the prompt, so it cannot be --raw.")
        shared: Options = {
            "max_steps": options.get("max_steps"),
            "output": resolver.output_type(options["output"]) if "output" in options else None,
        }
        start: Callable[..., Any] = functools.partial(agent.run, prompt, after=question.after)
        if is_batch:
            start = functools.partial(
                agent.map,
                resolver.variable("map", options["map"]),
                prompt or "",
                concurrency=options.get("concurrency", 8),
                sample=options.get("sample"),
                variables=namespace,
            )
        session = Session(*map(options.get, ("budget", "max_tool_calls", "max_seconds")))

        async def work(on_event: Emit) -> Any:
            self.last_session = session
            for text in cuts:
                on_event(Notice(text, warning=True))
            try:
                with session:
                    return await start(on_event=on_event, **shared)
            finally:
                self.spent += session.totals.spent

        report = BatchReport() if is_batch else RunReport()
        return ViewedRun(self.shell, work, report, "quiet" in options, "step" in options)

    def conclude(self, question: Question, outcome: Any, error: BaseException | None) -> Any:
        """Keep the outcome, and raise if the cell should halt Run All."""
        if isinstance(error, OutputValidationError):  # `continue` must not replay those answers.
            question = replace(
                question, options=question.options | {"fresh": True}, asked_at=time.time()
            )
        if outcome is not None:
            self._keep(question, outcome)
        self.on_change()
        problem = error
        if isinstance(error, KeyboardInterrupt | asyncio.CancelledError):
            problem = RunStopped("The work so far is kept. `%cascade continue` carries on.")
            problem.partial = outcome
        elif error is None and isinstance(outcome, RunResult) and not outcome.content:
            problem = NoAnswer(f"{outcome.reason} `%cascade continue [flags]` carries on.")
            problem.partial = outcome
        if problem:
            raise problem
        return outcome

    def _keep(self, question: Question, outcome: Any) -> None:
        options = question.options
        if "out" in options:
            self.shell.user_ns[options["out"]] = outcome
        if isinstance(outcome, RunResult):
            resumed = replace(question, prompt=None, after=outcome)
            self.unfinished = None if outcome.status == "completed" else resumed
            if "chat" in options:
                self.chats.record(options["chat"], question.turn, outcome)
        else:
            is_done = outcome["status"].isin(["completed", "skipped"]).all()
            self.unfinished = None if is_done and "sample" not in options else question
