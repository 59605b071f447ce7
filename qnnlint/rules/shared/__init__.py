"""Logic that several rules need."""
