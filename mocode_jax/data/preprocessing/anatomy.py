"""Which points are keypoints, which of them belong to the arena, and which to each animal."""

import re
from collections.abc import Sequence
from itertools import combinations, compress

import numpy as np
from jaxtyping import Bool, Float
from scipy.cluster.hierarchy import fcluster, linkage

from mocode_jax.data.preprocessing.size import at_one_zoom, distance_quantiles, quantiles
from mocode_jax.io.points import Points, words

_TRACKED = re.compile(r"nose|snout|beak|eye|(fore|hind)?paw|pos(ition)?|keypoint|kp|landmark|marker")
"""Nobody straps a sensor to these."""
_INDIVIDUAL = re.compile(
    r"(animal|individual|ind|id|track|subject|person|player|mouse|rat|fly|fish|bird|resident|intruder|male|female)\d*"
)
_SINGLE = {"nose", "snout", "beak", "head", "neck", "body", "spine", "thorax", "abdomen", "pelvis", "tail", "tailbase"}
"""An animal has one of each."""
_PAIRED = {"eye", "pupil", "ear", "shoulder", "hip"}
_SIDES = {"l", "r", "left", "right"}


def are_keypoints(names: Sequence[str], samples: Sequence[Points]) -> bool:
    """They are, unless they have three axes, names such as `wrist` that suit a sensor too, and a sensor's values.

    Each point of a body, however soft, keeps some distance from a neighbour. So can accelerometers at rest, but
    those all measure 1 g and do not travel together; and a gyroscope beside one swings about zero.
    """
    if samples[0].shape[2] == 2 or any(_TRACKED.fullmatch(word) for name in names for word in words(name)):
        return True
    points = np.concatenate(samples)
    short, usual, long = distance_quantiles(at_one_zoom(samples))
    if (steadiest := np.median(_ratios(short, long).min(1))) > 2.5:
        return False
    if steadiest < 1.25 and len(names) > 6:  # bones
        return True
    low, norms, high = quantiles(np.linalg.norm(points, axis=2), (0.1, 0.5, 0.9))
    centres = np.ma.masked_invalid(points).mean(1, keepdims=True).filled(np.nan)
    travels = _extent(centres)[0] > max(1.5 * np.nanmedian(_extent(points - centres)), np.nanmax(usual))
    gravity = norms.max() < 1.5 * norms.min() and np.nanmax(usual) > 0.15 * norms.min()
    about_zero = np.linalg.norm(quantiles(points, [0.5])[0], axis=1) < 0.1 * high
    return bool(travels or not (gravity or (about_zero & (high > 4 * low) & (high > 0.05 * np.nanmax(usual))).any()))


def fixed_points(names: Sequence[str], samples: Sequence[Points]) -> Bool[np.ndarray, " points"]:
    """Those that stay put in each recording while the others travel, as an arena's corners do.

    The hips of someone who sits stay put too, but a moving point keeps its distance from them. A skeleton
    may also be given relative to its root, and a head be held fast.
    """
    extents, inner = (np.array([_extent(points, share) for points in samples]) for share in (0.02, 0.15))
    shares = [quantiles(x / np.maximum(np.fmax.reduce(x, axis=1), 1e-30)[:, None], [0.5])[0] for x in (extents, inner)]
    fixed = (shares[0] < 0.1) | (shares[1] < 0.03)  # the second allows for one that is often tracked wrongly
    if fixed.all() or not fixed.any() or any(map(_is_body_part, compress(names, fixed))):
        return np.zeros_like(fixed)
    travels, attached = [], []
    for points, extent in list(zip(samples, extents[:, ~fixed], strict=True))[:: 1 + len(samples) // 20]:
        short, usual, long = distance_quantiles(points)
        span, at_origin = np.nan_to_num(usual[~fixed][:, ~fixed]).max(), ~np.nan_to_num(points).any((0, 2))
        travels.append(quantiles(extent, [0.5])[0] > 0.75 * span)
        roots = at_origin[:, None] & (long < span)
        attached.append(roots[fixed][:, ~fixed] | ((long - short)[fixed][:, ~fixed] < 0.15 * extent[None]))
    return fixed & (np.mean(travels) >= 0.25 and np.mean(attached, axis=0).max() <= 0.5)


def travel_with(samples: Sequence[Points], body: Bool[np.ndarray, " points"]) -> Bool[np.ndarray, " points"]:
    """Whether each point stays close to `body` while that goes far."""
    points = np.concatenate(samples)
    centres = quantiles(points[:, body].swapaxes(0, 1), [0.5])[0][:, None]
    distances = quantiles(np.linalg.norm(points - centres, axis=2), [0.9])[0]
    return (distances < 1.5 * np.nanmax(distances[body])) & (_extent(centres) > 2 * distances)


def individuals(names: Sequence[str], samples: Sequence[Points]) -> dict[str, list[int]]:
    """The points of each animal, and each point that moves alone, as a ball does."""
    short, usual, long = distance_quantiles(at_one_zoom(samples))
    variation, ratios = np.nan_to_num(long - short, nan=np.nanmax(long)), _ratios(short, long)

    def roam(groups: Sequence[list[int]], least: float, ratio: float) -> bool:
        """Whether distances between the groups vary by `least` times a group's length, and by the factor `ratio`."""
        span = max(np.nan_to_num(usual[np.ix_(own, own)]).max() for own in groups)
        within = np.median([variation[pair] for own in groups for pair in combinations(own, 2)])
        pairs = [np.ix_(*pair) for pair in combinations(groups, 2)]
        return all(
            np.median(variation[x]) > max(least * span, 1.5 * within) and np.median(ratios[x]) > ratio for x in pairs
        )

    for named in _by_name(names):  # rat1 and rat2 are two bodies, and leg1 and leg2 are not
        groups = list(named.values())
        alone = {name: [i] for i, name in enumerate(names) if not any(i in group for group in groups)}
        whole = set.intersection(*({word for i in own for word in words(names[i])} for own in groups)) & _SINGLE
        plain = all(map(_INDIVIDUAL.fullmatch, named)) or (len(whole) > 1 and not alone)
        if plain or (not alone and _SIDES.isdisjoint(named) and (roam(groups, 3, 1) or roam(groups, 0.5, 2.3))):
            return named | alone

    tree = linkage(variation[np.triu_indices(len(names), 1)], "average")
    for count in range(min(len(names) - 1, 64), 1, -1):
        numbers = fcluster(tree, count, "maxclust")
        groups = sorted(np.flatnonzero(numbers == number).tolist() for number in np.unique(numbers))
        sizes = [len(own) for own in groups if len(own) > 1]
        alike = len(sizes) > 1 and len(set(sizes)) == 1 and not any(map(_is_body_part, names))  # unnamed animals
        if 1 < len(groups) < len(names) and (roam(groups, 3, 1) or roam(groups, 0.6 if alike else 1.5, 2.5)):
            return {f"body{i + 1}" if own[1:] else names[own[0]]: own for i, own in enumerate(groups)}
    return {"body": list(range(len(names)))}


def _by_name(names: Sequence[str]) -> list[dict[str, list[int]]]:
    """Ways to read the names as an individual and a body part: `rat1_nose`, `resident_nose` or `Nose_1`."""
    ways = []
    for owner in (slice(2), slice(1), slice(-2, None), slice(-1, None)):
        parts: dict[str, dict[tuple[str, ...], int]] = {}
        for i, rest in enumerate(map(words, names)):
            key = "".join(rest[owner])
            del rest[owner]
            parts.setdefault(key, {})[tuple(rest)] = i
        alike = {
            key: list(own.values())
            for key, own in parts.items()
            if (len(own) > 1 and _INDIVIDUAL.fullmatch(key))
            or any(len(own.keys() & other) > 1 for other in parts.values() if other is not own)
        }
        if len(alike) > 1:
            ways.append(alike)
    return ways


def _is_body_part(name: str) -> bool:
    """`left_eye` is one, and `nose_poke` is not."""
    return any(word in _SINGLE | _PAIRED for word in [x for x in words(name) if x.isalpha() and x not in _SIDES][-1:])


def _extent(points: Points, share: float = 0.1) -> Float[np.ndarray, " points"]:
    """How far each point ranges, leaving out `share` at either end of each axis."""
    low, high = quantiles(points, (share, 1 - share))
    return np.linalg.norm(high - low, axis=1)


def _ratios(short: np.ndarray, long: np.ndarray) -> Float[np.ndarray, "points points"]:
    return np.where(short > 0, long / np.where(short > 0, short, 1), np.inf)
