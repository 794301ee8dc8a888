"""The simulated card: contexts, memory, streams of commands, and events."""
