"""Operators that slide windows over signals, images and volumes, or resize them."""
