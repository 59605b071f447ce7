"""Calibrates `--estimate` against the times that Qualcomm published, and scores it on other architectures."""
