"""Matrix products, and the rules of the Cube unit that multiplies them."""
