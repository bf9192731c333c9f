"""The tables as today's code expects them. `migrations` creates them."""
