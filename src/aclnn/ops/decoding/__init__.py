"""What a server does between two passes of a language model, and its per-token adapters."""
