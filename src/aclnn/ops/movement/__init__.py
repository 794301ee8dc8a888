"""Operators that make, copy, rearrange, pick and place elements. What they move stays bit for bit the same."""
