"""What the suites share: databases, processes, sample data, timing and the report."""
