"""Any table of outcomes as an environment."""

from collections.abc import Sequence
from typing import Any, Self

from gymnasium import spaces
from numpy.typing import ArrayLike

from gym_mc.envs.finite_mdp.arrays import read_arrays
from gym_mc.envs.finite_mdp.nested import read_table
from gym_mc.envs.table import TableEnv
from gym_mc.spaces import Labels


class FiniteMDPEnv(TableEnv):
    """A finite Markov decision process, given in the format of Gymnasium's toy_text environments.

    The observation is the state. `reset(options={"state": s})` starts from a chosen one.

    Args:
        P: `P[state][action]` lists `(probability, next_state, reward, terminated)`, in lists or in dicts
            with any keys. Each state has its own actions, and one with none ends the episode. It is copied,
            so later edits have no effect.
        initial_state_distrib: The probability of starting in each state: a dict, or a list in the order of
            `states`.
        numbered: Show states and take actions as their places in `states` and `actions`, for libraries
            that need `Discrete` spaces.

    Attributes:
        states: Every state. Integers are in rising order, and others in the order of `P`.
        actions: Every action, likewise. Masks and action values are in this order.
    """

    def __init__(self, P: Any, initial_state_distrib: Any, *, numbered: bool = False) -> None:
        model, self.states, self.actions = read_table(P, initial_state_distrib)
        super().__init__(model, _space(self.states, numbered), _space(self.actions, numbered))

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        initial_state_distrib: Any,
        terminal: ArrayLike | None = None,
        *,
        actions_first: bool | None = None,
        s_indices: ArrayLike | None = None,
        a_indices: ArrayLike | None = None,
    ) -> Self:
        """The environment of an array of probabilities and an array of rewards.

        Args:
            transitions: Probabilities as `[state, action, next]`; a sparse matrix with a row for each
                `state * n_actions + action`; or pymdptoolbox's matrix `[state, next]` for each action.
            rewards: By `[state, action]`, by state, by row of `transitions`, or in the form of `transitions`.
                Minus infinity forbids an action.
            initial_state_distrib: The probability of starting in each state: a list or a dict.
            terminal: The states that end an episode, as their numbers or as a flag for each state.
            actions_first: Whether a dense array is `[action, state, next]`. Its shape tells, unless there
                are as many actions as states.
            s_indices: With `a_indices`, the state and action of each row of `transitions`, as in QuantEcon.
                Other pairs are forbidden.
            a_indices: See `s_indices`.
        """
        model = read_arrays(
            transitions, rewards, initial_state_distrib, terminal, actions_first, s_indices, a_indices
        )
        env = cls.__new__(cls)
        env.states, env.actions = range(model.n_states), range(model.n_actions)
        TableEnv.__init__(env, model, spaces.Discrete(model.n_states), spaces.Discrete(model.n_actions))
        return env


def _space(names: Sequence[Any], numbered: bool) -> spaces.Space[Any]:
    if numbered:
        return spaces.Discrete(len(names))
    return spaces.Discrete(len(names), start=names.start) if isinstance(names, range) else Labels(names)
