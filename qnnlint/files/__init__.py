"""Writes files without losing any: never over what the run reads, whole or not at all, and with no litter left."""
