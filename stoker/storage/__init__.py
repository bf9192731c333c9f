"""The only code that knows SQL. Its functions take a `Transaction` from a `Database`."""
