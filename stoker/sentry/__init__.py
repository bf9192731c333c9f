"""Reporting failed jobs to Sentry."""
