"""One module for each family of ops, with its support checks and its defects side by side."""

import pkgutil
from importlib import import_module

for _family in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_family.name}")  # which registers what it declares
