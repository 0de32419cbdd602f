"""`evaluate`: score prompts and models on cases whose right answers are known."""
