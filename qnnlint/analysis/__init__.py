"""Facts that are derived from a placed graph."""
