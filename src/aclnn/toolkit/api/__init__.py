"""The C functions. Importing a module declares its functions."""

MODULES = (
    "process",
    "devices",
    "streams",
    "memory",
    "descriptors",
    "executors",
    "events",
    "options",
    "about",
    "host_registration",
    "callbacks",
    "unsupported",
    "graphs",
    "virtual_memory",
    "formats",
    "weights",
    "packed_scales",
    "single_operators",
    "sharing",
    "communicators",
    "collectives",
)
"""The most used first, since the device process loads them only as far as its client's calls need."""
