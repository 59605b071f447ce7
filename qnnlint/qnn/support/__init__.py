"""What the op checks share: the measured tables, and the wording of refusals."""
