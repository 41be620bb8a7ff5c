"""Random numbers for compiled code.

A NumPy `Generator` costs a function call a draw and microseconds to pass in. This one inlines, and its whole
state is one integer, so it is trivial to save. The algorithm is Wang Yi's wyrand.
"""

import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_mc.jit import high_product, inline

Rng = NDArray[np.uint64]


def new_rng(seed: int | np.random.SeedSequence | np.random.Generator | None, key: str = "") -> Rng:
    """A generator for the functions of this module. A NumPy `Generator` given as the seed advances.

    One seed gives unrelated streams under different keys, and none of them is an agent's.
    """
    entropy = np.random.default_rng(seed).bit_generator.random_raw()
    return np.asarray(
        np.random.SeedSequence([entropy, zlib.crc32(key.encode())]).generate_state(1, np.uint64), np.uint64
    )


# scale(bits, n) turns random bits into a number below n.
scale = high_product


@inline
def random_bits(rng: Rng) -> Any:
    """64 random bits."""
    counter = rng[0] + np.uint64(0xA0761D6478BD642F)
    rng[0] = counter
    mixed = counter ^ np.uint64(0xE7037ED1A0B428DB)
    return scale(counter, mixed) ^ (counter * mixed)


@inline
def _fraction(bits: Any) -> float:
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@inline
def uniform(rng: Rng) -> float:
    """A number from [0, 1)."""
    return _fraction(random_bits(rng))


@inline
def integer(rng: Rng, n: int) -> int:
    """One of 0, ..., n - 1."""
    return int(np.int64(scale(random_bits(rng), np.uint64(n))))


# The ziggurat (Marsaglia & Tsang 2000) covers the bell curve with 1,024 layers of equal area.
_TAIL_START = 4.038849846109504


def _ziggurat_edges() -> NDArray[np.float64]:
    height = math.exp(-(_TAIL_START**2) / 2)
    area = _TAIL_START * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL_START / math.sqrt(2))
    edges = [area / height, _TAIL_START]
    for _ in range(1022):
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _ziggurat_edges()
_SCALED_EDGES = _EDGES * 2.0**-63
_HEIGHTS = np.exp(-(_EDGES**2) / 2)


@inline
def _ziggurat_point(rng: Rng) -> tuple[float, int]:
    bits = random_bits(rng)
    layer = int(np.int64(bits & np.uint64(1023)))
    return float(np.int64(bits)) * _SCALED_EDGES[layer], layer


@inline
def _settle(rng: Rng, x: float, layer: int) -> float:
    """Accept the point if it is under the curve, and otherwise try again."""
    while abs(x) >= _EDGES[layer + 1]:
        while layer == 0:
            excess = -math.log1p(-uniform(rng)) / _TAIL_START
            if excess * excess < -2 * math.log1p(-uniform(rng)):
                return math.copysign(_TAIL_START + excess, x)
        if _HEIGHTS[layer] + uniform(rng) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer]) < math.exp(-x * x / 2):
            break
        x, layer = _ziggurat_point(rng)
    return x


@inline
def normal(rng: Rng) -> float:
    """A draw from N(0, 1)."""
    x, layer = _ziggurat_point(rng)
    return _settle(rng, x, layer)


@inline
def fill_normal(rng: Rng, out: NDArray[np.float64]) -> None:
    """The same draws as from `normal`, sooner: the inner loop has no call that would claim its registers."""
    filled = 0
    while filled < len(out):
        x, layer = _ziggurat_point(rng)
        while filled + 1 < len(out) and abs(x) < _EDGES[layer + 1]:
            out[np.uint64(filled)] = x
            filled += 1
            x, layer = _ziggurat_point(rng)
        out[np.uint64(filled)] = _settle(rng, x, layer)
        filled += 1


@inline
def _gamma(rng: Rng, shape: float) -> float:
    """Marsaglia & Tsang's rejection method, for a shape of at least 1."""
    d = shape - 1 / 3
    c = 1 / math.sqrt(9 * d)
    while True:
        x = normal(rng)
        v = (1 + c * x) ** 3
        u = 1 - uniform(rng)
        if v > 0 and (u < 1 - 0.0331 * x**4 or math.log(u) < x * x / 2 + d * (1 - v + math.log(v))):
            return d * v


@inline
def beta(rng: Rng, a: float, b: float) -> float:
    """A draw from Beta(a, b), where both are at least 1."""
    x = _gamma(rng, a)
    return x / (x + _gamma(rng, b))
