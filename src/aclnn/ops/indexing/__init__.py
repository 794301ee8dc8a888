"""Operators whose places come from the values of a tensor: indexing, searching and counting."""
