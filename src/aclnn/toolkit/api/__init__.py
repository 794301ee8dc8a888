"""The C functions. Importing a module declares its functions."""

from aclnn.toolkit.api import (
    descriptors,
    devices,
    executors,
    memory,
    operators,
    process,
    streams,
    unsupported,
    virtual_memory,
    weights,
)

__all__ = [
    "descriptors",
    "devices",
    "executors",
    "memory",
    "operators",
    "process",
    "streams",
    "unsupported",
    "virtual_memory",
    "weights",
]
