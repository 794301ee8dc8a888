"""Number formats, dtypes, chips, tensors and statuses: the facts that every other layer builds on."""
