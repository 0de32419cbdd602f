"""What users call: `Agent`, `Workflow` and `ToolExecutor`."""
