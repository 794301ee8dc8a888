"""Nodes for whole computations. A back end may give one a kernel of its own; else it becomes primitives."""
