"""Elementwise operators with two or three operands, which broadcast."""
