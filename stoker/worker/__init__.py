"""A worker process: it imports the app and runs the jobs that its supervisor sends."""
