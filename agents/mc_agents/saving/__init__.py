"""Agents as zip files of JSON and plain arrays. The format is described in the manual."""

from mc_agents.saving.reading import load
from mc_agents.saving.writing import save

__all__ = ["load", "save"]
