"""Write a snapshot to a zip file, and read one back while trusting nothing in the file."""

import json
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from gym_mc.files import replacing
from gym_mc.space_json import build_space, describe_space
from gym_mc.spaces import table_indexers
from mc_agents.saving.format_1 import migrate
from mc_agents.saving.snapshot import Snapshot

File = str | os.PathLike[str] | IO[bytes]

FORMAT = "gym-mc agent"
VERSION = 2
_HEADER = "agent.json"
_MAX_HEADER_BYTES = 64 * 2**20
_MAX_ARRAY_BYTES = 24 * 2**30
_SIGNS_OF_DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError, TokenError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, AssertionError),
)


def write(snapshot: Snapshot, target: File) -> None:
    if isinstance(target, str | os.PathLike):
        path = Path(target)
        with replacing(path if path.suffix else path.with_suffix(".zip")) as file:
            return write(snapshot, file)
    header = {"format": FORMAT, "version": VERSION, **vars(snapshot), "arrays": list(snapshot.arrays)}
    del header["source"]
    for name in ("observation_space", "action_space"):
        header[name] = describe_space(header[name])
    text = json.dumps(header, default=_plain)
    if len(text) > _MAX_HEADER_BYTES:
        raise ValueError(
            f"The agent's labels take more than the {_MAX_HEADER_BYTES >> 20} MiB that a file allows."
        )
    with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_HEADER, text)
        for name, view in snapshot.arrays.items():
            array = np.array(view, order="C")
            # Estimates hardly compress, and trying would be most of the time that a checkpoint takes.
            is_dense = array.dtype.kind == "f" and np.count_nonzero(array) > array.size / 4
            archive.compression = ZIP_STORED if is_dense else ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 2**30) as entry:
                np.lib.format.write_array(entry, array, (1, 0), allow_pickle=False)
    return None


def read(source: File) -> Snapshot:
    if isinstance(source, str | os.PathLike):
        path, zipped = Path(source), Path(f"{source}.zip")
        with (zipped if zipped.is_file() and not path.is_file() else path).open("rb") as file:
            return read(file)

    name = getattr(source, "name", "The file")
    unreadable = f"{name} is not a saved gym-mc agent, or is cut off"
    with refusing(unreadable):
        archive = ZipFile(source)
    if "_stable_baselines3_version" in archive.namelist():
        raise ValueError(
            f"{name} is a Stable-Baselines3 model, not a gym-mc agent. In Python, load it with its own "
            "class, such as PPO.load, and pass the model as the policy."
        )
    with refusing(unreadable):
        header = _read_header(archive)
        version = int(header.pop("version"))
    if version > VERSION:
        raise ValueError(
            f"{name} has format version {version}, newer than {VERSION}. Upgrade gym-mc to open it."
        )
    with refusing(f"{name} is damaged"):
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_ARRAY_BYTES:
            raise ValueError(f"its arrays are too large, over the limit of {_MAX_ARRAY_BYTES >> 30} GiB")
        for key in ("observation_space", "action_space"):
            header[key] = build_space(header[key])
        arrays = {
            entry.removesuffix(".npy"): _read_array(archive, entry)
            for entry in archive.namelist()
            if entry != _HEADER
        }
        if version == 1:
            header, arrays = migrate(header, arrays)
        if missing := set(header["arrays"]) - arrays.keys():
            raise ValueError(f"it lacks the array {min(missing)}")
        header.update(arrays=arrays, source=name)
        snapshot = Snapshot(**header)
        _check_size(snapshot)
        return snapshot


@contextmanager
def refusing(verdict: str) -> Iterator[None]:
    """Turn whatever a damaged file can cause into one kind of error."""
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        raise ValueError(f"{verdict}: {error}") from error


def _read_header(archive: ZipFile) -> dict[str, Any]:
    size = archive.getinfo(_HEADER).file_size
    if size > _MAX_HEADER_BYTES:
        raise ValueError(f"its header is too large, over the limit of {_MAX_HEADER_BYTES >> 20} MiB")
    with archive.open(_HEADER) as entry:
        header: dict[str, Any] = json.loads(entry.read(size))
    if (kind := header.pop("format")) != FORMAT:
        raise ValueError(f"its format is {kind!r}")
    return header


def _read_array(archive: ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as entry:
        np.lib.format.read_magic(entry)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(entry)
        if fortran_order or dtype.hasobject:
            raise ValueError(f"{name} does not have the shape and type of a plain array")
        # One byte more takes the reader to the end, where it checks the sum.
        return np.frombuffer(entry.read(math.prod(shape) * dtype.itemsize + 1), dtype).reshape(shape)


def _check_size(snapshot: Snapshot) -> None:
    """A few bytes of header must not be able to ask for gigabytes of tables."""
    is_features = isinstance(snapshot.observation_space, spaces.Box) and len(snapshot.arrays["Q.value"]) == 1
    seen = spaces.Discrete(1) if is_features else snapshot.observation_space
    observations, actions = table_indexers(seen, snapshot.action_space)
    if snapshot.arrays["Q.value"].shape != (observations.size, actions.size):
        raise ValueError("its table does not have the shape and type that its spaces call for")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"{value!r} cannot be saved without pickle.")
