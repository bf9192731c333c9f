"""Users, tokens and signing in, for the standalone dashboard."""
