"""Users' values as a model sees them: text, tables and filled prompts."""
