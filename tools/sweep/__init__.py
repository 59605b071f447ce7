"""Searches random models for wrong numbers on the HTP simulator."""
