"""`ToolExecutor`: running calls by hand, or choosing where an agent's tools run."""

from collections.abc import Iterable
from concurrent.futures import Executor as Pool

from cascade_nb.core.calls import ToolCall, ToolResult
from cascade_nb.core.context import current_context
from cascade_nb.core.events import ignore
from cascade_nb.core.rounds import MAX_PARALLEL, run_round
from cascade_nb.exceptions import WorkflowConfigurationError
from cascade_nb.layers.approval import Approved
from cascade_nb.layers.validation import Validated
from cascade_nb.tools.definition import ToolLike, as_tools
from cascade_nb.tools.runner import Runner
from cascade_nb.values.render import DEFAULT_LIMIT


class ToolExecutor:
    """Runs calls by hand, or chooses where an agent's tools run.

    Args:
        tools: The tools that it can run.
        pool: A `concurrent.futures.Executor`, such as Dask's, in which sync tools run.

    Example:
        ```python
        from cascade_nb import ToolCall, ToolExecutor


        def double(n: int) -> int:
            return 2 * n


        assert [tool.name for tool in ToolExecutor([double]).tools] == ["double"]
        ```
    """

    def __init__(self, tools: Iterable[ToolLike] = (), pool: Pool | None = None) -> None:
        if pool is not None and not isinstance(pool, Pool):
            raise WorkflowConfigurationError(
                f"pool must be a concurrent.futures.Executor, not a {type(pool).__name__}. "
                "With Dask, pass client.get_executor()."
            )
        self.tools = list(as_tools(tools).values())
        self.pool = pool

    async def execute(self, call: ToolCall) -> ToolResult:
        """Run one call. Mistakes, exceptions and time-outs come back in the result's `error`.

        Args:
            call: The tool's name and arguments.

        Example:
            ```python
            from cascade_nb import ToolCall, ToolExecutor


            def double(n: int) -> int:
                return 2 * n


            outcome = await ToolExecutor([double]).execute(ToolCall("1", "double", {"n": "x"}))
            assert outcome.state == "invalid"
            ```
        """
        return (await self.execute_parallel([call]))[0]

    async def execute_parallel(
        self, calls: Iterable[ToolCall], max_parallel: int = MAX_PARALLEL
    ) -> list[ToolResult]:
        """Run several calls, and give their results in the same order.

        Args:
            calls: The calls to make.
            max_parallel: The most that run at once.

        Example:
            ```python
            from cascade_nb import ToolCall, ToolExecutor


            def double(n: int) -> int:
                return 2 * n


            calls = [ToolCall(str(n), "double", {"n": n}) for n in (1, 2)]
            outcomes = await ToolExecutor([double]).execute_parallel(calls)
            assert [one.result for one in outcomes] == [2, 4]
            ```
        """
        if not isinstance(max_parallel, int) or max_parallel < 1:
            raise WorkflowConfigurationError(
                f"max_parallel must be a whole number of at least 1, not {max_parallel!r}."
            )
        tools = as_tools(self.tools)
        stack = Validated(Approved(Runner(tools, self.pool, DEFAULT_LIMIT), tools, None), tools)
        results: list[ToolResult] = []
        await run_round(
            stack, list(calls), results, current_context().with_emit(ignore), max_parallel
        )
        return results
