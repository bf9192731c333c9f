"""The chaos run, which runs mixed jobs on three servers, injects faults and checks the results."""
