"""Reads for the dashboard, the CLI and job handles. Nothing here changes a job."""
