"""From a file to a read-only `Graph`. Knows nothing of QNN."""
