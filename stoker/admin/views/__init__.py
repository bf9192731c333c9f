"""What `Admin` returns, with a module for each subject."""
