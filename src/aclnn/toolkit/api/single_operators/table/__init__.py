"""The single operators that we serve. Importing a module declares its operators."""

from aclnn.toolkit.api.single_operators.table import (
    arithmetic,
    batch_norms,
    cube,
    draws,
    gru,
    images,
    latent,
    layer_norm,
    lstm,
    movement,
    optimisers,
    overlaps,
)

__all__ = [
    "arithmetic",
    "batch_norms",
    "cube",
    "draws",
    "gru",
    "images",
    "latent",
    "layer_norm",
    "lstm",
    "movement",
    "optimisers",
    "overlaps",
]
