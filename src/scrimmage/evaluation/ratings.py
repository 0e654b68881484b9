"""Elo ratings from a table of results, with intervals from resampling the deals."""

import numpy as np

RESAMPLES = 1000
ELO = 400 / np.log(10)


def ratings(points: np.ndarray) -> np.ndarray:
    """Fits Bradley and Terry's model to points[..., i, j], which i took from j. The mean rating is 0.

    Each pair is given one drawn game more, which keeps a player that never lost finite.
    """
    players = points.shape[-1]
    points = points + 0.5 * (1 - np.eye(players))
    games = points + points.swapaxes(-1, -2)
    strength = np.zeros(points.shape[:-1])
    for _ in range(100):  # Newton's method, in steps short enough never to overshoot far
        expected = 1 / (1 + np.exp(strength[..., None, :] - strength[..., :, None]))
        weights = games * expected * (1 - expected)
        curvature = np.eye(players) * weights.sum(-1)[..., None] - weights + 1 / players
        step = np.linalg.solve(curvature, (points - games * expected).sum(-1)[..., None])[..., 0]
        strength += step / np.maximum(np.abs(step).max(-1, keepdims=True), 1)
        if np.abs(step).max() < 1e-9:
            break
    return np.asarray(ELO * strength)


def against_one(points: np.ndarray, games: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For players that met only one other, who is rated 0: their ratings, and the ends of their 95% intervals."""
    share = (points + 0.5) / (games + 1)
    rating = ELO * np.log(share / (1 - share))
    margin = ELO * 1.96 / np.sqrt((games + 1) * share * (1 - share))
    return rating, rating - margin, rating + margin


def rating_intervals(points: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """95% intervals as [2, players], from points[deal, i, j]. All pairs played the same deals.

    The imagined draw is resampled too, from Jeffreys' prior, so that straight wins do not pass for certainty.
    """
    deals, players, _ = points.shape
    imagined = (generator.gamma(0.5, size=(RESAMPLES, players, players)) - 0.5) * (1 - np.eye(players))
    counts = generator.multinomial(deals, np.full(deals, 1 / deals), RESAMPLES)
    return np.percentile(ratings(np.tensordot(counts, points, 1) + imagined), [2.5, 97.5], axis=0)
