"""Checks for convolution, pooling, normalisation, resampling, matrix, recurrent and attention ops."""
