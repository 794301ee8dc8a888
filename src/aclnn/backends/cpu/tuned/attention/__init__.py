"""Attention and its gradients without the matrix of scores.

A *strip* of queries lies across the lanes, and meets one *block* of keys after another. So a softmax needs no sum
within a vector, and keys and values are multiplied as they lie, with no transposition.
"""
