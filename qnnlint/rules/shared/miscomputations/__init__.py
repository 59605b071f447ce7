"""Forms of single ops that HTP accepts and computes wrongly. Each check looks at one unit, as the provider sees it."""

from qnnlint.rules.shared.miscomputations.layers import LAYER_CHECKS
from qnnlint.rules.shared.miscomputations.normalisations import NORMALISATION_CHECKS
from qnnlint.rules.shared.miscomputations.other_ops import OTHER_CHECKS

CHECKS = {**LAYER_CHECKS, **NORMALISATION_CHECKS, **OTHER_CHECKS}
