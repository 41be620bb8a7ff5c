"""The `gym-mc` command. Each command imports what it needs when it runs, so that help appears at once."""

from mc_agents.cli.app import main

__all__ = ["main"]
