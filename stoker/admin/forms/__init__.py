"""Running a task from a form, without having the task's code."""
