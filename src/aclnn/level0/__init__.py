"""What operators are written with: CANN's level-0 steps, and the record of what a card would launch."""
