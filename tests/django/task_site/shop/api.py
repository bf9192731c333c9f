"""The parts of whichever package is being tested."""

import os
from importlib import import_module

PACKAGE = os.environ["TASK_API"]
api = import_module(PACKAGE)
signals = import_module(f"{PACKAGE}.signals")
exceptions = import_module(f"{PACKAGE}.exceptions")
task = api.task
