"""Notice labels that differ only by case or by spaces around them, such as `Red` among `red` and `blue`."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any
from unicodedata import normalize

import numpy as np

from gym_mc.spaces import Floats, Labels
from mc_agents.logs.categories import Categories, Refuse, labelled


def checked_spelling(
    column: Categories, match_case: bool | None, refuse: Refuse, propensities: Floats | None = None
) -> Categories:
    """The column, with one spelling for each label unless case matters.

    Args:
        column: Labels, or tuples of them.
        match_case: True keeps every spelling, and False replaces each with the commonest. None refuses
            labels with several spellings, unless the log shows that they are different things.
        refuse: Is told of a row with a rarer spelling.
        propensities: Each row's, if the labels are actions.
    """
    if match_case or not isinstance(column.space, Labels) or not _may_clash(column.space.labels):
        return column
    labels = column.space.labels
    # For each place in a tuple and each text, the codes of the labels with each of its spellings.
    spellings: dict[tuple[int, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for code, label in enumerate(labels):
        for place, part in enumerate(_parts(label)):
            if isinstance(part, str):
                spellings[place, _folded(part)][part].append(code)
    clashes = {key: group for key, group in spellings.items() if len(group) > 1}
    if not clashes:
        return column
    counts = np.bincount(column.codes, minlength=len(labels))
    ranked = {
        key: sorted(group, key=lambda text: -counts[group[text]].sum()) for key, group in clashes.items()
    }
    if match_case is not None:
        commonest = {(place, text): texts[0] for (place, _), texts in ranked.items() for text in texts}
        return labelled(column.codes, [_respelt(label, commonest) for label in labels])
    groups = list(clashes.values())
    are_slips = all(map(_is_slip, groups))
    if propensities is not None:
        are_slips = not _have_own_chances(groups, column, propensities, standard_errors=3 * are_slips)
    if are_slips:
        key, texts = next(iter(ranked.items()))
        refuse(
            int(np.isin(column.codes, clashes[key][texts[-1]]).argmax()),
            f"{texts[-1]!r} differs from {texts[0]!r} only in how it is typed. Pass match_case=False "
            "(--ignore-case) if they are one label, or match_case=True (--match-case) if they are two",
        )
    return column


def _may_clash(labels: tuple[Hashable, ...]) -> bool:
    texts = {part for label in labels for part in _parts(label) if isinstance(part, str)}
    return len(set(map(_folded, texts))) < len(texts)


def _is_slip(spellings: dict[str, list[int]]) -> bool:
    """Whether people might write one word in these ways. Only ids differ as "aB3" and "Ab3" do."""
    texts = {_tidied(text) for text in spellings}
    return len(texts) == 1 or any(text.islower() or text.isupper() or " " in text for text in texts)


def _have_own_chances(
    groups: list[dict[str, list[int]]], actions: Categories, propensities: Floats, standard_errors: int
) -> bool:
    """Whether the propensities show that each spelling is an action of its own.

    Over a whole log, 1 / propensity on the rows of one action and 0 elsewhere averages 1. So the average for
    several spellings counts the actions behind them.
    """
    codes = [code for group in groups for codes in group.values() for code in codes]
    weights = np.isin(actions.codes, codes) / propensities
    beyond_one_each = weights.mean() - len(groups)
    noise = standard_errors * weights.std() / np.sqrt(len(weights))
    return bool(beyond_one_each > max(noise, (len(codes) - len(groups)) / 2))


def _parts(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def _respelt(label: Any, commonest: dict[tuple[int, str], str]) -> Hashable:
    parts = tuple(commonest.get((place, part), part) for place, part in enumerate(_parts(label)))
    return parts if isinstance(label, tuple) else parts[0]


def _tidied(text: str) -> str:
    return normalize("NFKC", text).strip().removesuffix(".")


def _folded(text: str) -> str:
    return _tidied(text).lower()
