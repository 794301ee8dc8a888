"""One table of cases for each operator. `tests/ops/test_tables.py` runs them all."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
