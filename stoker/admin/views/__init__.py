"""What `Admin` returns: `jobs` for jobs and their lists, `system` for everything else."""
