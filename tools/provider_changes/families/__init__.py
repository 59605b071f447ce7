"""The families. Importing a module declares those in it."""
