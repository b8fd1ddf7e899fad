"""The `ktune` command."""
