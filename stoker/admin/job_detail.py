"""Being filled in."""
