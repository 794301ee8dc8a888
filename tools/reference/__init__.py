"""Writes the reference pages, the stubs and the table of roundings. Usage: python -m tools.reference"""
