"""One module per rule: identity, documentation, examples and a pure check."""
