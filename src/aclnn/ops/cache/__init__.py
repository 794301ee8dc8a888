"""Caches of keys and values, and other tables that a serving step changes in a few places."""
