"""A graph of a few strict primitives, and its fusion into loop nests."""
