"""RFCM."""

from dataclasses import dataclass

import numpy as np

from visitprofiles.arrays import Floats, Ints
from visitprofiles.clustering.dissimilarity import Dissimilarity, Measured
from visitprofiles.clustering.estimators.base import Relational
from visitprofiles.clustering.estimators.inputs import Metric, Objects
from visitprofiles.clustering.method import Method
from visitprofiles.clustering.rfcm import fit_rfcm


@dataclass(repr=False, eq=False, kw_only=True)
class RFCM(Relational):
    """Relational fuzzy c-means with the NERF correction. Time and memory are quadratic.

    Under the default metric it is fuzzy c-means. The parameters are those of `FCMdd`, and it stops
    when no membership changes by `tol`. A fit sets `labels_`, `memberships_`, `objective_`,
    `spread_` (NERF's beta), `n_iter_` and `method_`.
    """

    _template = Method()

    fuzzifier: float = 2.0
    metric: Metric = "sqeuclidean"
    max_iter: int = 300
    tol: float = 1e-4

    def _fit(
        self, whole: Dissimilarity, objects: Objects, method: Method, rng: np.random.Generator
    ) -> Floats:
        start: Ints | Floats | None = self._given_start(objects)
        if self.warm_start and hasattr(self, "labels_") and self._n_features_out == method.clusters:
            if isinstance(whole, Measured):
                start = self._memberships(self._distances(objects.dissimilarity))
            elif len(whole) == len(self.labels_):
                start = self.memberships_
        fit = fit_rfcm(
            objects.dissimilarity, objects.weights, method, rng=rng, start=start, tolerance=self.tol
        )
        self._remember(whole, objects.rows)
        self._centres, self._radii = fit.centres, fit.radii
        self.method_, self.scales_, self.objective_ = method, None, fit.objective
        self.spread_, self.n_iter_ = fit.spread, fit.iterations
        return fit.distances

    def _distances(self, new: Dissimilarity) -> Floats:
        raw = self._to_remembered(new)
        return np.maximum((raw + self.spread_ * (raw > 0)) @ self._centres - self._radii, 0)
