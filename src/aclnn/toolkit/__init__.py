"""The C API: its entry points, and the headers and libraries that are generated from them."""
