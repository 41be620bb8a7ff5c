"""The `gym-mc` command."""
