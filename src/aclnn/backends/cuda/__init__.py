"""Loops for NVIDIA GPUs around the expressions that the CPU uses too, and the driver calls that run them."""
