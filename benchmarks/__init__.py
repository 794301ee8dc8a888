"""The yardstick: aclnn beside its peers and a copy of the same bytes. Run `python -m benchmarks --help`."""
