"""What an EPContext node, the model's metadata and a context binary say of themselves."""
