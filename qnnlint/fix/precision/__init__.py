"""Gives a quantised model the least extra precision with which it follows its float original."""
