"""Tensors in files, for the command line and for `aclnn.testing`. What is wrong with a file is a ValueError."""
