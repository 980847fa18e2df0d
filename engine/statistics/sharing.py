"""Variances that borrow from each other as far as they look alike: a moderated t (Smyth 2004).

As in Smyth's model, true variances are scaled inverse chi-square, with d0 degrees of freedom about
a scale s0. A table has too few cells to treat estimates of those two as known, so they are averaged
over instead. Each group, such as a column, has its own s0, and how far those lie apart is averaged
over too. So unlike cells get nearly the plain t test, and many alike nearly the pooled one.
"""

import numpy as np
import scipy

_D0 = np.array([0.5, 1, 2, 4, 10, 100])
_TRUSTED = np.array([0.25, 0.5, 1, 2, 8, 100])
"""What each d0 counts for with 3 seeds, and less with more. The model flatters a noisy baseline,
which is in every comparison."""
_APART = np.array([0.01, 1, 3])
"""The sd of log s0 between groups."""
_PRIOR = np.array([[2, 2, 2, 2, 2, 10], [2, 2, 2, 1, 0.5, 0.5], [2, 2, 2, 1, 0.5, 0.5]])
"""By _APART and _D0: where groups differ, so probably do their cells. After any change to these
numbers, run benchmarks/statistics.py."""
_STEP = 0.3
_MARGIN = 3
"""The grid of log s0 reaches this far beyond the variances seen."""

_DF = np.geomspace(0.05, 1e5, 400)


class Prior:
    def __init__(
        self, variance: np.ndarray, df: np.ndarray, group: np.ndarray, weight: np.ndarray
    ) -> None:
        """Positive sample variances, in order of group, each worth `weight` independent ones."""
        logs, gammaln = np.log(variance), scipy.special.gammaln
        self._groups, starts = np.unique(group, return_index=True)
        low, high = logs.min() - _MARGIN, logs.max() + _MARGIN
        self._scales = np.exp(scales := np.arange(low, high, max(_STEP, (high - low) / 200)))
        shape, rate = self._updated(_D0, variance, df)
        d0 = _D0[:, None] / 2
        each = gammaln(shape) - shape * np.log(rate) + d0 * np.log(d0 * self._scales) - gammaln(d0)
        fit = np.add.reduceat(weight[:, None, None] * each, starts)
        fit = np.exp(fit - fit.max(axis=(1, 2), keepdims=True))  # (groups, d0, s0)

        near = np.exp(-0.5 * ((scales[:, None] - scales) / _APART[:, None, None]) ** 2)
        near = (near / near.sum(axis=1, keepdims=True))[:, None]  # (apart, 1, s0, centre)
        alone = fit @ near + 1e-300  # (apart, groups, d0, centre)
        joint = np.log(alone).sum(axis=1, keepdims=True)
        joint = np.exp(joint - joint.max()) * _PRIOR[:, None, :, None]
        belief = fit * ((joint / alone) @ near.swapaxes(2, 3)).sum(axis=0)
        overall = (joint @ near.swapaxes(2, 3)).sum(axis=0)
        belief = np.concatenate([belief, overall])
        self._belief = belief / belief.sum(axis=(1, 2), keepdims=True)

    def moderated(
        self, variance: np.ndarray, df: np.ndarray, group: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variance and df that match each posterior's mean and spread, in logs."""
        digamma, polygamma = scipy.special.digamma, scipy.special.polygamma
        known = np.isin(group, self._groups)
        belief = self._belief[np.where(known, np.searchsorted(self._groups, group), -1)]
        shape, rate = self._updated(_TRUSTED * np.minimum(1, 2 / df)[:, None], variance, df)
        logs = np.log(rate) - digamma(shape)
        mean = (belief * logs).sum(axis=(1, 2))
        spread = (belief * (polygamma(1, shape) + logs**2)).sum(axis=(1, 2)) - mean**2
        df = np.interp(-np.log(spread), -np.log(polygamma(1, _DF / 2)), _DF)
        return np.exp(mean + digamma(df / 2)) * 2 / df, df

    def _updated(
        self, d0: np.ndarray, variance: np.ndarray, df: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The posterior's inverse gamma, as (variances, d0, s0)."""
        d0, df = d0[..., None], df[:, None, None]
        return (d0 + df) / 2, (d0 * self._scales + df * variance[:, None, None]) / 2
