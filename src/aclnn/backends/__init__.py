"""Turns fused kernels into machine code and runs them. Nothing here knows an operator or a chip."""
