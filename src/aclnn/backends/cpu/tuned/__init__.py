"""The CPU's own kernels for composites."""
