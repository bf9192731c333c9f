"""PostgreSQL, reached directly or through a transaction pooler."""
