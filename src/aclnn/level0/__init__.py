"""CANN's building blocks. Each records what a card would launch, and adds primitives to the graph."""
