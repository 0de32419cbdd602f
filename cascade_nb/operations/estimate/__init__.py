"""`estimate`: correcting a model's labels with a random sample of gold ones."""
