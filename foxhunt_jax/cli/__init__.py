"""The `foxhunt` command."""
