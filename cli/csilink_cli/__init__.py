"""The `csilink` command."""
