"""The C functions. Importing a module declares its functions."""

from aclnn.toolkit.api import (
    about,
    descriptors,
    devices,
    executors,
    formats,
    host_registration,
    memory,
    operators,
    options,
    process,
    single_operators,
    streams,
    unsupported,
    virtual_memory,
    weights,
)

__all__ = [
    "about",
    "descriptors",
    "devices",
    "executors",
    "formats",
    "host_registration",
    "memory",
    "operators",
    "options",
    "process",
    "single_operators",
    "streams",
    "unsupported",
    "virtual_memory",
    "weights",
]
