"""Phase 1: the plan of a call, and the cache of plans."""
