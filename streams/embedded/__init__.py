"""The whole service in one process, with its journal in SQLite."""
