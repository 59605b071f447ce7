"""Finds the layers that make an output wrong, and weighs each by its effect on that output."""
