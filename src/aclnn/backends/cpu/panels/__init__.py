"""Matrix products with many rows. They are bound by multiply-adds, so both sides are first laid out in cache."""
