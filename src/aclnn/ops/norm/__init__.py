"""Operators that scale each row by statistics of that row."""
