"""Listing, reading, requeueing and deleting jobs."""
