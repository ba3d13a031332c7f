"""Clouds of points, and scans of them in float64."""

import torch


def lattice_points(count, width, extent=20):
    """Their distances are exact in float32, and often tie."""
    return torch.randint(-extent, extent + 1, (count, width)).float()


def batch_of(sizes):
    return torch.repeat_interleave(torch.tensor(sizes, dtype=torch.int64))


def squared_distances(x, y):
    """(len(y), len(x))"""
    x, y = x.double(), y.double()
    return sum((y[:, axis, None] - x[:, axis]).square() for axis in range(x.size(1)))


def scanned_pairs(x, y, most, r=None, batch_x=None, batch_y=None, skips_own=False):
    """As `knn` gives them, or with r as `radius` does."""
    distances = squared_distances(x, y)
    if batch_x is not None:
        distances[batch_y[:, None] != batch_x] = torch.inf
    if skips_own:
        distances.diagonal().fill_(torch.inf)
    if r is not None:
        distances[distances >= r * r] = torch.inf
    distances, order = (each[:, :most] for each in distances.sort(stable=True))
    query, rank = distances.isfinite().nonzero().T
    neighbor = order[query, rank]
    by_index = slice(None) if r is None else (query * len(x) + neighbor).argsort()
    return torch.stack([query, neighbor])[:, by_index]


def scanned_samples(x, count, first=0):
    samples, distances = [first], torch.full([len(x)], torch.inf, dtype=torch.float64)
    while len(samples) < count:
        distances = distances.minimum(squared_distances(x, x[samples[-1], None])[0])
        distances[samples[-1]] = -1
        samples.append(int(distances.argmax()))
    return torch.tensor(samples[:count], dtype=torch.int64)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0)
