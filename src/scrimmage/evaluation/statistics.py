"""Intervals for a mean, and the sequential test that a challenger has to pass."""

import math
from collections.abc import Iterable

import numpy as np

ERROR_RATE = 0.05
TAIL = ERROR_RATE / 2  # the chance that the truth lies beyond one end of an interval


def student_quantile(freedom: int, tail: float = TAIL) -> float:
    """The t above which Student's distribution has the share `tail`."""
    # With t = sqrt(freedom) tan(angle), the density is a power of the angle's cosine.
    edges = np.linspace(min(math.pi / 2, 12 / math.sqrt(freedom)), 0, 4097)
    mass = np.append(0, np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)).cumsum()
    return math.sqrt(freedom) * math.tan(np.interp(2 * tail, mass / mass[-1], edges))


def tail_of_try(number: int) -> float:
    """For the `number`-th of any count of tries, from 1. All of them together err as seldom as one interval does."""
    return TAIL / (number * (number + 1))


def interval(
    returns: np.ndarray, deals: np.ndarray, bounded: bool = False, weights: np.ndarray | None = None, tail: float = TAIL
) -> tuple[float, float]:
    """An interval for the mean return, of 95% by default. Episodes of one deal count as one observation.

    `bounded` returns lie between -1 and 1. They get an imagined deal at each end, as in Agresti and
    Coull's interval, so that a few straight wins do not pass for certainty. With `weights`, it is for the
    sum of the returns over the sum of those.
    """
    sums = np.bincount(deals, returns)
    sizes = np.bincount(deals, weights).astype(float)
    mean = float(returns.mean() if weights is None else returns.sum() / max(weights.sum(), 1))
    if bounded:
        sums = np.append(sums, [-sizes[0], sizes[0]])
        sizes = np.append(sizes, [sizes[0]] * 2)
    if len(sums) < 2 or not sizes.any():
        return -math.inf, math.inf
    centre = sums.sum() / sizes.sum()
    count = len(sums)
    error = math.sqrt(((sums - centre * sizes) ** 2).sum() * count / (count - 1)) / sizes.sum()
    margin = student_quantile(count - 1, tail) * error
    low = float(min(centre - margin, mean))
    high = float(max(centre + margin, mean))
    return (max(low, -1.0), min(high, 1.0)) if bounded else (low, high)


def passes(leads: Iterable[float], better: float = 0.6) -> bool:
    """Wald's sequential test on the challenger's lead in each duplicate deal, read only until it decides.

    Level deals say nothing. Among the rest it tells a half from `better`, whatever the scale of the
    returns. If the deals run out first, the champion stays.
    """
    bound = math.log((1 - ERROR_RATE) / ERROR_RATE)
    evidence = 0.0
    for lead in leads:
        if lead:
            evidence += math.log(2 * (better if lead > 0 else 1 - better))
        if abs(evidence) >= bound:
            break
    return evidence >= bound
