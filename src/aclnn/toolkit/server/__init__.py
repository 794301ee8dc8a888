"""The device process: the Python that the C libraries start, and that serves them. See docs/device-process.md."""
