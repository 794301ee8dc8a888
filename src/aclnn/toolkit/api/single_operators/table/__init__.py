"""The single operators that we serve. Importing a module declares its operators."""

from aclnn.toolkit.api.single_operators.table import arithmetic, cube, movement, recurrent

__all__ = ["arithmetic", "cube", "movement", "recurrent"]
