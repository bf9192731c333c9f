"""SQLite: one file on one host, with one writer at a time."""
