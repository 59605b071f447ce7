"""Asks the real runtime, always in a child process. Returns observations, not findings."""
