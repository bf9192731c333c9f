"""What a running job touches: its task's definition, its context, logs and traces."""
