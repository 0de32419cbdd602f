"""One question for each row of a table."""
