"""How large the values in a model can be, and probably are. Knows nothing of the target."""
