"""Taking jobs from the database: when, which ones, and how many."""
