"""The worker processes, and the runs that they have been given."""
