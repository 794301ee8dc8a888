"""Operators that fold, scan or sort along axes."""
