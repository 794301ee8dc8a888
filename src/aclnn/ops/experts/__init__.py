"""A mixture of experts: choosing the experts, sending tokens to them, their products, and bringing the results back."""
