"""Stoker in a Flask app."""
