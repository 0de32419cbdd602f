"""Sources that DuckDB queries: frames, Arrow, Parquet and its own databases."""
