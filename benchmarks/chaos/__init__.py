"""The chaos run: mixed jobs on three servers under faults, checked against a ledger."""
