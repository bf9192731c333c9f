"""Plain value types and pure rules. Nothing here touches a database or a process."""
