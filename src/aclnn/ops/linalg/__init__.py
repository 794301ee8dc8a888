"""Linear algebra beyond products: factorisations, cross products and distances."""
