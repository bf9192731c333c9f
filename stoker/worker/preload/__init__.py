"""The preloader: a process that imports the app once, and forks the workers. It runs no job."""
