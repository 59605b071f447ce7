"""Shows that two checkouts give the same JSON reports, apart from new keys, and the same fixed models."""
