"""The tasks that the suites run on Stoker alone, and the app that serves them."""
