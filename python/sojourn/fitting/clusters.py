"""Quick, rough clustering of points [row, feature], for starting values."""

import numpy as np

from sojourn._typing import Floats, Ints


def standardised(feature: Floats) -> Floats:
    seen = np.sort(feature[~np.isnan(feature)])
    if not len(seen):
        return feature
    low, high = seen[len(seen) // 50], seen[-1 - len(seen) // 50]
    if high > low:
        feature, seen = (part.clip(2 * low - high, 2 * high - low) for part in (feature, seen))
    return (feature - float(seen.mean())) / (float(seen.std()) or 1.0)


def running_mean(points: Floats, window: int) -> Floats:
    if window == 1:
        return points
    totals: Floats = np.pad(points, ((window // 2 + 1, window // 2), (0, 0))).cumsum(axis=0)
    return (totals[window:] - totals[:-window]) / window


def main_direction(points: Floats) -> Floats:
    if points.shape[1] == 1:
        return np.ones(1)
    centred = points - points.mean(axis=0)
    direction: Floats = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    return -direction if direction[0] < 0 else direction


def quantile_seeds(level: Floats, count: int) -> Ints:
    return np.argsort(level)[(2 * np.arange(count) + 1) * len(level) // (2 * count)]


def k_means(points: Floats, centres: Floats, iterations: int) -> Ints:
    for remaining in reversed(range(iterations)):
        labels: Ints = (centres @ points.T - (centres**2).sum(axis=1)[:, None] / 2).argmax(axis=0)
        if remaining:
            members = (labels == np.arange(len(centres))[:, None]).astype(float)
            centres = (members @ points + centres) / (members.sum(axis=1)[:, None] + 1)
    return labels


def spread_seeds(points: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Each seed is drawn in proportion to its squared distance from those before."""
    seeds, distances = [], np.full(len(points), 1e30)
    for share in rng.random(count):
        cumulative = distances.cumsum()
        seeds.append(min(int(cumulative.searchsorted(share * cumulative[-1])), len(points) - 1))
        distances = np.minimum(distances, ((points - points[seeds[-1]]) ** 2).sum(axis=1))
    return np.array(seeds)


def even_levels(level: Floats, count: int) -> list[Ints]:
    """Ranks by centres from the median to the far extreme, and by centres over the whole range."""
    low, middle, high = np.quantile(level, [0, 0.5, 1])
    margin = (high - low) / (2 * count)
    lopsided = (low, middle) if middle - low > high - middle else (middle, high)
    labellings = []
    for ends in (lopsided, (low + margin, high - margin)):
        distances = np.abs(level[:, None] - np.linspace(*ends, count))
        ranks = distances.argmin(axis=1)
        # Every centre gets the few points that a spread needs.
        ranks[np.argsort(distances, axis=0)[:3]] = np.arange(count)
        labellings.append(ranks)
    return labellings
