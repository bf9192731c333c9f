"""The parts of the recorder: what waits to be stored, and how it is written."""
