"""Compares our phase 1 with that of another implementation, such as CANN's host code, on generated calls."""
