"""Runs ordinary code on stand-ins for some of its numbers, and turns that run into a formula for other numbers.

A `Symbol` carries its value along, so the code takes its usual branches. Each branch leaves a guard on the `Tape`.
Whatever takes a symbol's value out of sight, as hashing, printing or indexing do, pins it: the guard is then that very
value. So a formula is never wrong. At worst it holds for few numbers.
"""
