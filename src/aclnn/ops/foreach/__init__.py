"""Operators on whole lists of tensors, and the optimisers that use them."""
