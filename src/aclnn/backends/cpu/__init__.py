"""The CPU back end: vector loops, their compilation and the threads that run them."""
