"""Read a Minari dataset that is on this computer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gym_mc.policies import policy_table
from gym_mc.spaces import table_indexers
from mc_agents.logs.categories import Categories, distinct
from mc_agents.logs.extras import import_extra
from mc_agents.logs.log import Log


def read_minari(dataset: Any, behavior: Any = None, *, propensity: str = "propensity") -> Log:
    """Make a log from a Minari dataset with finite spaces. Nothing is downloaded.

    Args:
        dataset: A `MinariDataset`, its folder, or the id of a local one.
        behavior: The policy that made the dataset, in any form that `collect` takes.
        propensity: Without `behavior`, the key of each step's `info` that holds its action's propensity.
    """
    if isinstance(dataset, str | os.PathLike):
        dataset = _opened(os.fspath(dataset))
    observations, actions = table_indexers(dataset.observation_space, dataset.action_space)
    with _refusing(str(dataset.storage.data_path)):
        episodes = [episode for episode in dataset.iterate_episodes() if len(episode)]
    if not episodes:
        raise ValueError("The dataset has no steps.")
    # Observations and infos begin with those of `reset`, so they have one entry more than the steps.
    visited = [observations.indices(episode.observations) for episode in episodes]
    states = np.concatenate([each[:-1] for each in visited])
    chosen = actions.indices(np.concatenate([episode.actions for episode in episodes]))
    if behavior is not None:
        used, positions = distinct(states)
        propensities = policy_table(behavior, observations, actions, used)[positions, chosen]
    elif all(propensity in (episode.infos or {}) for episode in episodes):
        propensities = np.concatenate([episode.infos[propensity][-len(episode) :] for episode in episodes])
    else:
        raise ValueError(
            f"The dataset's infos have no {propensity!r}. Name the key that holds the propensities. If there "
            "is none, read the dataset in Python with ope.read_minari(dataset, behavior=the logging policy)."
        )
    return Log(
        Categories(chosen, dataset.action_space),
        np.concatenate([episode.rewards for episode in episodes]),
        propensities,
        Categories(states, dataset.observation_space),
        np.repeat(np.arange(len(episodes)), [len(episode) for episode in episodes]),
        terminated=np.concatenate([episode.terminations for episode in episodes]),
        final_observations=np.array([each[-1] for each in visited]),
        observation_space=dataset.observation_space,
        action_space=dataset.action_space,
    )


def is_minari(path: str | os.PathLike[str]) -> bool:
    """Whether this is the folder of a Minari dataset."""
    return _data_folder(Path(path)) is not None


def _data_folder(folder: Path) -> Path | None:
    return next((data for data in (folder / "data", folder) if (data / "metadata.json").is_file()), None)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    """Minari checks its files with bare assertions and look-ups."""
    try:
        yield
    except (AssertionError, LookupError, TypeError, ValueError) as error:
        cause = str(error) or "an entry of its metadata.json is missing or of the wrong type"
        raise ValueError(f"Cannot read the Minari dataset {name}: {cause}") from error


def _opened(name: str) -> Any:
    minari = import_extra("minari")
    folder = Path(name)
    if not folder.is_dir():
        with _refusing(name):
            return minari.load_dataset(name, download=False)
    if (data := _data_folder(folder)) is not None:
        with _refusing(name):
            return minari.MinariDataset(data)
    raise ValueError(f"{name} is a folder, and not that of a Minari dataset: it has no data/metadata.json.")
