"""The known causes of failures that are not ours: a module for each suite, with its `CAUSES`."""

import importlib
import pkgutil

from tools.torch_suites.outcomes import Cause


def known_causes() -> list[Cause]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return [cause for module in modules for cause in module.CAUSES]
