"""A server: a supervisor that runs no job code, its worker processes, and maintenance."""
