"""Running the plain Python that a data tool gives for a call."""

import ast

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg


def value_of(code, variables):
    assert "cascade_nb" not in code
    *statements, last = ast.parse(code).body
    namespace = dict(variables)
    exec(compile(ast.Module(statements, []), "<code>", "exec"), namespace)
    return eval(compile(ast.Expression(last.value), "<code>", "eval"), namespace)


def pixels(figure):
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


async def call_and_rerun(call, tools, variables, name, **arguments):
    """The call's value, once its code has been seen to give the same."""
    result = await call(tools, name, **arguments)
    assert result.error is None, result.error
    [tool] = [tool for tool in tools if tool.name == name]
    again = value_of(tool.as_code(arguments), variables)
    if name == "plot_sql":
        assert np.array_equal(pixels(again), pixels(result.result))
    else:
        pd.testing.assert_frame_equal(again, result.result, check_dtype=False, check_exact=True)
    return result.result
