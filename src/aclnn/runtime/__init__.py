"""Planned calls, their cache, executors and streams."""
