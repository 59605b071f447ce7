"""Every op check and every defect. Importing a module of `ops/` or `fusions/` registers what it declares."""

import pkgutil
from importlib import import_module
from pathlib import Path

from qnnlint.qnn.defect import DECLARED as DEFECTS
from qnnlint.qnn.support.registry import CHECKS

__all__ = ["CHECKS", "DEFECTS"]

for _package in ("ops", "fusions"):
    for _module in pkgutil.iter_modules([str(Path(__file__).with_name(_package))]):
        import_module(f"qnnlint.qnn.{_package}.{_module.name}")
