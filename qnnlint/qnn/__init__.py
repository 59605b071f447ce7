"""What the QNN execution provider and its backends do."""
