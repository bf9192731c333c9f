"""Steps and waits as a running job makes them. A worker loads this on a job's first such call."""
