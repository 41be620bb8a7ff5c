"""Agents as zip files of JSON and plain arrays. The format is described in the manual."""

from mc_agents.saving.archive import File, read, refusing, write
from mc_agents.saving.classes import class_for
from mc_agents.saving.parameters import pack_parameters, unpack_parameters
from mc_agents.saving.states import capture, restore

__all__ = [
    "File",
    "capture",
    "class_for",
    "pack_parameters",
    "read",
    "refusing",
    "restore",
    "unpack_parameters",
    "write",
]
