"""Where a model is meant to run: backend, chip, runtime release and options."""

from qnnlint.target.chips import CHIPS, Chip, find_chip
from qnnlint.target.target import GPU, HTP, MEASURED_RUNTIME, MEMHANDLE_OPTION, Target, make_target

__all__ = ["CHIPS", "GPU", "HTP", "MEASURED_RUNTIME", "MEMHANDLE_OPTION", "Chip", "Target", "find_chip", "make_target"]
