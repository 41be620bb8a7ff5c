"""A Bayesian linear regression of reward on features, for each arm.

Each arm keeps its mean features and their sums of products about that mean, by Welford's algorithm, so an
offset costs no accuracy. At each review (see `uncertainty`) the priors are estimated from those sums and
every arm's model is solved afresh, so rounding errors do not build up. In between, a pull corrects its arm's
model by Sherman and Morrison's formula.

With z = x - center, a model predicts level + weights·z, and its variance is noise²·(1/pulls + zᵀA⁻¹z).
With a given `ridge` nothing is centred, and the noise is 1.
"""

import math

from gym_mc.jit import inline, outline
from gym_mc.spaces import Floats
from mc_agents.bandits.uncertainty import learn_reward
from mc_agents.rules.base import Learner, n_actions
from mc_agents.rules.estimates import UNSET
from mc_agents.rules.memory import Array

# `squares` is the sum of squares of the rewards, and `rarity` is 1 / pulls, the prior's included.
ARM_FIELDS = tuple((name, "f8") for name in ("squares", "noise", "level", "rarity"))
SHARED_FIELDS = (("ridge_per_spread", "f8"),)

# The least variance between the arms' levels, as a share of that which the prior gives the features.
_LEAST_BETWEEN = 0.01
# A feature has outliers if its range is over this many times the usual distance between two of its values.
_WIDEST_RANGE = 40

# The rows of each array. Contexts are measured from ORIGIN, which is the first one seen.
MEAN, WITH_REWARD, CENTER, WEIGHTS = range(4)
PRODUCTS, INVERSE = range(2)
ORIGIN, LOWEST, HIGHEST, RIDGE, SAMPLE, SUM_LOGS, N_LOGS = range(7)
CONTEXT, OFFSET, GAIN = range(3)
MEMORY = {
    "features": Array("features", per_episode=True, cleared=False),
    "vectors": Array("actions", 4, "features"),
    "matrices": Array("actions", 2, "features", "features"),
    "columns": Array(7, "features"),
    "work": Array(3, "features", saved=False),
}


@inline
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@inline
def _add_multiple(target: Floats, factor: float, row: Floats) -> None:
    for i in range(len(target)):
        target[i] += factor * row[i]


@inline
def _add_outer(matrix: Floats, factor: float, vector: Floats) -> None:
    for i in range(len(vector)):
        scaled = factor * vector[i]
        for j in range(len(vector)):
            matrix[i, j] += scaled * vector[j]


@inline
def _subtract(left: Floats, right: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = left[i] - right[i]


@inline
def _multiply(matrix: Floats, vector: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = _dot(matrix[i], vector)


@inline
def _reciprocal(value: float) -> float:
    return 1 / value if value > 1e-290 else 0.0


@inline
def read_context(agent: Learner) -> None:
    _subtract(agent.episode.features, agent.memory.columns[ORIGIN], agent.memory.work[CONTEXT])


@inline
def predicted(agent: Learner, arm: int) -> float:
    """The arm's mean reward in the context last read."""
    work, vectors = agent.memory.work, agent.memory.vectors[arm]
    _subtract(work[CONTEXT], vectors[CENTER], work[OFFSET])
    return float(agent.Q[0, arm].level + _dot(vectors[WEIGHTS], work[OFFSET]))


@inline
def _leverage(agent: Learner, arm: int) -> float:
    """The variance of the prediction just made, for a noise of 1. It leaves A⁻¹(x - center) in `work`."""
    work = agent.memory.work
    _multiply(agent.memory.matrices[arm, INVERSE], work[OFFSET], work[GAIN])
    return float(max(_dot(work[OFFSET], work[GAIN]), 0.0) + agent.Q[0, arm].rarity)


@inline
def deviation(agent: Learner, arm: int) -> float:
    """Of the prediction just made."""
    return float(agent.Q[0, arm].noise * math.sqrt(_leverage(agent, arm)))


@inline
def rough_prediction(agent: Learner, arm: int) -> tuple[float, float]:
    """`predicted`, and a bound on its `deviation` that needs only the diagonal of A⁻¹."""
    cell, memory, context = agent.Q[0, arm], agent.memory, agent.memory.work[CONTEXT]
    mean = diagonal = 0.0
    for i in range(len(context)):
        offset = context[i] - memory.vectors[arm, CENTER, i]
        mean += memory.vectors[arm, WEIGHTS, i] * offset
        diagonal += memory.matrices[arm, INVERSE, i, i] * offset**2
    return cell.level + mean, cell.noise * math.sqrt(len(context) * abs(diagonal) + cell.rarity)


@inline
def _correct_model(agent: Learner, arm: int, reward: float, pulls: float) -> None:
    """Give the model this reward in the context last read, with the weight of this many pulls."""
    cell, memory = agent.Q[0, arm], agent.memory
    vectors, inverse, gain = memory.vectors[arm], memory.matrices[arm, INVERSE], memory.work[GAIN]
    surprise = reward - predicted(agent, arm)
    damping = 1 / (1 / pulls + _leverage(agent, arm))
    share = cell.rarity / (cell.rarity + 1 / pulls)
    cell.level, cell.rarity = cell.level + share * (reward - cell.level), cell.rarity * (1 - share)
    _add_multiple(vectors[CENTER], share, memory.work[OFFSET])
    _add_multiple(vectors[WEIGHTS], damping * surprise, gain)
    _add_outer(inverse, -damping, gain)


@inline
def learn(agent: Learner, state: int, arm: int, reward: float) -> None:
    cell, memory, centred = agent.Q[0, arm], agent.memory, agent.settings.ridge == UNSET
    if centred:
        _widen_ranges(agent)
    read_context(agent)
    _correct_model(agent, arm, reward, 1.0)  # if no model is solved yet, a review is due anyway

    excess = reward - cell.value * centred
    kept = learn_reward(agent, 0, arm, reward)
    if kept < 1:
        _fade(agent, kept)
    vectors, offset, share = memory.vectors[arm], memory.work[OFFSET], centred / cell.count
    _subtract(memory.work[CONTEXT], vectors[MEAN], offset)
    _add_multiple(vectors[MEAN], share, offset)
    _add_multiple(vectors[WITH_REWARD], (1 - share) * excess, offset)
    cell.squares += (1 - share) * excess**2
    _add_outer(memory.matrices[arm, PRODUCTS], 1 - share, offset)


@outline
def _fade(agent: Learner, kept: float) -> None:
    """Only the sums fade. A review follows, which solves the models from them."""
    for arm in range(n_actions(agent)):
        sums, products = agent.memory.vectors[arm, WITH_REWARD], agent.memory.matrices[arm, PRODUCTS]
        agent.Q[0, arm].squares *= kept
        for i in range(len(sums)):
            sums[i] *= kept
            _add_multiple(products[i], kept - 1, products[i])


@inline
def _usual_distance(columns: Floats, feature: int) -> float:
    """A geometric mean, which outliers hardly move, or 0 if the feature has none."""
    if columns[N_LOGS, feature] == 0:
        return 0.0
    usual = math.exp(columns[SUM_LOGS, feature] / columns[N_LOGS, feature])
    return usual if columns[HIGHEST, feature] - columns[LOWEST, feature] > _WIDEST_RANGE * usual else 0.0


@inline
def _spread(columns: Floats, feature: int, variance: float) -> float:
    """A squared scale between the variance, tiny for a rare flag, and the range."""
    usual = _usual_distance(columns, feature)
    if usual > 0:
        return 8 * usual**2  # as for a normal feature
    return math.sqrt(variance) * float(columns[HIGHEST, feature] - columns[LOWEST, feature])


@inline
def _sample_distances(columns: Floats, features: Floats, is_first: bool) -> None:
    for i in range(len(features)):
        if features[i] != columns[SAMPLE, i] and not is_first:
            columns[SUM_LOGS, i] += math.log(abs(features[i] - columns[SAMPLE, i]))
            columns[N_LOGS, i] += 1
        columns[SAMPLE, i] = features[i]


@inline
def _widen_ranges(agent: Learner) -> None:
    total, columns = agent.V[0], agent.memory.columns
    if total.pulls < 64 or int(total.pulls) % 31 == 0:  # logarithms are slow
        _sample_distances(columns, agent.episode.features, total.pulls == 0)
    for i, x in enumerate(agent.episode.features):
        if total.pulls == 0:
            columns[ORIGIN, i] = columns[LOWEST, i] = columns[HIGHEST, i] = x
        if not columns[LOWEST, i] <= x <= columns[HIGHEST, i]:
            columns[LOWEST, i], columns[HIGHEST, i] = min(columns[LOWEST, i], x), max(columns[HIGHEST, i], x)
            variance = (columns[HIGHEST, i] - columns[LOWEST, i]) ** 2 / (total.count + 1)
            ridge = total.ridge_per_spread * _spread(columns, i, variance)
            if columns[RIDGE, i] == 0:  # it varies for the first time, so no sum involves it yet
                columns[RIDGE, i] = ridge
                for arm in range(n_actions(agent)):
                    agent.memory.matrices[arm, INVERSE, i, i] = _reciprocal(ridge)
            elif ridge > 100 * columns[RIDGE, i]:
                total.review_at = 0


@outline
def refit(agent: Learner, state: int) -> None:
    """Estimate the priors and the noise, and solve every arm's model."""
    _choose_ridges(agent)
    unexplained = freedom = 0.0
    for arm, cell in enumerate(agent.Q[0]):
        squares = _solve(agent, arm)
        cell.noise = math.sqrt(squares / max(cell.count, 1.0))
        unexplained, freedom = unexplained + squares, freedom + max(cell.count - 1, 0.0)
    total = agent.V[0]
    # The noise with no regression counts as one more pull.
    total.noise = math.sqrt((unexplained + total.sigma**2) / (freedom + 1))
    for cell in agent.Q[0]:
        cell.noise = max(cell.noise, total.noise) if agent.settings.ridge == UNSET else 1.0
    if agent.settings.ridge == UNSET and total.noise > 0:
        _pool_levels(agent)


@inline
def _choose_ridges(agent: Learner) -> None:
    """They stand for a prior under which the features explain about as much as the rewards vary.

    It leaves the mean context of all the pulls as the context last read.
    """
    memory, total, ridges = agent.memory, agent.V[0], agent.memory.columns[RIDGE]
    pulls, breadth = max(total.count, 1.0), 0.0
    for i in range(len(ridges)):
        mean = variance = 0.0
        for arm, cell in enumerate(agent.Q[0]):
            mean += cell.count * memory.vectors[arm, MEAN, i] / pulls
        for arm, cell in enumerate(agent.Q[0]):
            between = cell.count * (memory.vectors[arm, MEAN, i] - mean) ** 2
            variance += (memory.matrices[arm, PRODUCTS, i, i] + between) / pulls
        usual = _usual_distance(memory.columns, i)
        if usual > 0:
            mean, variance = memory.columns[SAMPLE, i] - memory.columns[ORIGIN, i], usual**2
        memory.work[CONTEXT, i], ridges[i] = mean, _spread(memory.columns, i, variance)
        breadth += variance * _reciprocal(ridges[i])
    unexplained = min(max((total.noise / total.sigma) ** 2, 1e-6), 1.0) if total.noise > 0 else 1.0
    total.ridge_per_spread = unexplained * max(breadth, 0.5)
    for i in range(len(ridges)):
        ridges[i] = (
            total.ridge_per_spread * ridges[i] if agent.settings.ridge == UNSET else agent.settings.ridge
        )


@inline
def _solve(agent: Learner, arm: int) -> float:
    """Fit the arm's model to its own sums. Returns the sum of squares that it leaves unexplained."""
    cell, vectors, matrices = agent.Q[0, arm], agent.memory.vectors[arm], agent.memory.matrices[arm]
    _invert(matrices[PRODUCTS], agent.memory.columns[RIDGE], matrices[INVERSE])
    _multiply(matrices[INVERSE], vectors[WITH_REWARD], vectors[WEIGHTS])
    for i in range(vectors.shape[1]):
        vectors[CENTER, i] = vectors[MEAN, i]
    centred = agent.settings.ridge == UNSET
    cell.level, cell.rarity = centred * cell.value, centred / max(cell.count, 1e-9)
    return float(max(cell.squares - _dot(vectors[WEIGHTS], vectors[WITH_REWARD]), 0.0))


@inline
def _invert(products: Floats, ridges: Floats, out: Floats) -> None:
    """(products + ridges on the diagonal)⁻¹ by Gauss-Jordan elimination, which needs no pivoting here.

    A feature that has never varied has no ridge, and is left out: its row and column are zeros.
    """
    for i in range(len(ridges)):
        for j in range(len(ridges)):
            out[i, j] = products[i, j]
        out[i, i] += max(ridges[i], 1e-10 * products[i, i])  # a ridge must outweigh the rounding of the sums
    for i in range(len(ridges)):
        scale, out[i, i] = _reciprocal(out[i, i]), 1.0
        for j in range(len(ridges)):
            out[i, j] *= scale
        for other in range(len(ridges)):
            if other != i:
                factor, out[other, i] = out[other, i], 0.0
                _add_multiple(out[other], -factor, out[i])


@inline
def _pool_levels(agent: Learner) -> None:
    """Draw the arms' rewards in the mean context toward their common mean, as far as they seem alike.

    Variances here are in units of the noise's. The one between arms is what their scatter has beyond
    twice what chance would give.
    """
    total = agent.V[0]
    least = _LEAST_BETWEEN / total.ridge_per_spread
    weights = mean = squares = expected = 0.0
    for arm in range(n_actions(agent)):
        level = predicted(agent, arm)
        variance = _leverage(agent, arm)
        weight, excess = 1 / (variance + least), level - mean
        weights += weight
        mean += excess * weight / weights
        squares, expected = squares + weight * excess * (level - mean), expected + weight * variance
    between = max((squares / total.noise**2 - 2 * expected) / weights, 0.0) + least
    for arm in range(n_actions(agent)):
        _correct_model(agent, arm, mean, 1 / between)
