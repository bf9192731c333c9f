"""What differs between the two databases. Each is imported only when it is used."""
