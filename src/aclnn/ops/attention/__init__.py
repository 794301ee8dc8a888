"""Attention, and the rotary position embedding that comes before it."""
