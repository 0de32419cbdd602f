"""The package's own tools that the recipes know by name."""

QUERY_TOOL, DESCRIBE_TOOL, PLOT_TOOL = "query_sql", "describe_data", "plot_sql"
PYTHON_TOOL = "run_python"
DATA_TOOLS = frozenset({QUERY_TOOL, DESCRIBE_TOOL, PLOT_TOOL})
