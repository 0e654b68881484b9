"""Intervals for a mean, and the sequential test that a challenger has to pass."""

import math
from collections.abc import Iterable

import numpy as np

ERROR_RATE = 0.05


def student_quantile(freedom: int) -> float:
    """The t for which Student's distribution has 95% between -t and t."""
    if freedom <= 6:
        return (12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469)[freedom - 1]
    z = 1.959964  # Cornish and Fisher's expansion, within 0.001 from here on
    terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def interval(
    returns: np.ndarray, deals: np.ndarray, bounded: bool = False, weights: np.ndarray | None = None
) -> tuple[float, float]:
    """A 95% interval for the mean return. Episodes of one deal count as one observation.

    `bounded` returns lie between -1 and 1. They get an imagined deal at each end, as in Agresti and
    Coull's interval, so that a few straight wins do not pass for certainty. With `weights`, it is for the
    sum of the returns over the sum of those.
    """
    sums, sizes = np.bincount(deals, returns), np.bincount(deals, weights).astype(float)
    mean = float(returns.mean() if weights is None else returns.sum() / max(weights.sum(), 1))
    if bounded:
        sums, sizes = np.append(sums, [-sizes[0], sizes[0]]), np.append(sizes, [sizes[0]] * 2)
    if len(sums) < 2 or not sizes.any():
        return -math.inf, math.inf
    centre, count = sums.sum() / sizes.sum(), len(sums)
    error = math.sqrt(((sums - centre * sizes) ** 2).sum() * count / (count - 1)) / sizes.sum()
    margin = student_quantile(count - 1) * error
    low, high = float(min(centre - margin, mean)), float(max(centre + margin, mean))
    return (max(low, -1.0), min(high, 1.0)) if bounded else (low, high)


def passes(leads: Iterable[float], better: float = 0.6) -> bool:
    """Wald's sequential test on the challenger's lead in each duplicate deal, read only until it decides.

    Level deals say nothing. Among the rest it tells a half from `better`, whatever the scale of the
    returns. If the deals run out first, the champion stays.
    """
    bound, evidence = math.log((1 - ERROR_RATE) / ERROR_RATE), 0.0
    for lead in leads:
        if lead:
            evidence += math.log(2 * (better if lead > 0 else 1 - better))
        if abs(evidence) >= bound:
            break
    return evidence >= bound
