"""The shift score and a sketch, computed from every value with numpy."""

import numpy as np

from weave_airflow.model.binning import Quantiles, binned, grid, points_for


def finite(values):
    values = np.asarray(values, dtype=float)
    return values[np.isfinite(values)]


def exact_psi(before, after):
    before, after = np.sort(finite(before)), finite(after)
    edges = np.unique([before[(tenth * len(before) + 9) // 10 - 1] for tenth in range(1, 10)])
    if len(edges) == 1:
        edges = np.array([np.nextafter(edges[0], -np.inf), edges[0]])
    old, new = (
        np.maximum(np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1) / len(values), 1e-4)
        for values in (before, after)
    )
    return float(np.sum((new - old) * np.log(new / old)))


def exact_sketch(values, columns=1):
    values = finite(values)
    picked = np.quantile(values, grid(points_for(columns)), method="inverted_cdf")
    return binned(Quantiles(len(values), tuple(picked.tolist())))
