"""Pastes the commands that qnnlint suggests, as a user would, and says whether each works."""
