"""What an app uses to enqueue: its database connection, and the caller's own transaction."""
