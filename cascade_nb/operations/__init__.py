"""What can be done with a table. Each operation is a function over a `Job`."""
