"""Operators that map each element of one tensor, and the gated activations made of them."""
