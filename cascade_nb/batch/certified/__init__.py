"""`map(agree=)`: label every row, and ask the last model about only as many as a proof needs."""
