"""Databases that SQLAlchemy connects to."""
