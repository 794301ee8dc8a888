"""Random numbers, and the dropouts that are made of them."""
