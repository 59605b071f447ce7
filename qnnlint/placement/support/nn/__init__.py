"""Checks of convolutions, pools, normalisations, matrix products, resampling, recurrent layers and attention."""

from qnnlint.placement.support.nn import (  # noqa: F401 - importing a module registers its checks
    attention,
    convolution,
    einsum,
    low_bit,
    matrices,
    normalisation,
    pools,
    qlinear,
    recurrent,
    resize,
    sampling,
)
