"""Measures what the installed HTP compiler accepts, and writes the support data."""
