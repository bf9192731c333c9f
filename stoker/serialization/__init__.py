"""Turning arguments and results into stored JSON, and back."""
