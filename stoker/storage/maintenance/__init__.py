"""The database side of a server's background work: schedules, roll-ups and retention."""
