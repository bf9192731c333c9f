"""Cron expressions, intervals and time zones: when a schedule is due."""
