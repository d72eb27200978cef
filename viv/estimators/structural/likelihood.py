"""The joint likelihood of (T, Y) given X, at a fixed strength of confounding: Eqs. 6 and 7."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from viv.data.sample import Array
from viv.estimators.structural.bases import Regressors
from viv.stats.least_squares import least_squares

# Precisions of the normal priors on W's regressions and on its mixture. Worth about one row,
# they only keep a needless component from running away.
REGRESSION_RIDGE, SHAPE_RIDGE = 1.0, 0.2
# Numerical: a precision that keeps the covariance finite, the rows that suffice for a starting
# mixture, and the search's limits. Its gradient is in standard errors.
JITTER = 1e-3
START_ROWS = 3000
SEARCH = {"gtol": 0.05, "ftol": 0.0, "maxfun": 60, "maxcor": 20}
# The floor on a component's log density, against the largest one's. Underflow is slow.
NEGLIGIBLE = -50


@dataclass(frozen=True)
class Solution:
    """A maximum of the likelihood at `rho`. `slope` is the derivative of `loglik` in rho."""

    rho: float
    parameters: Array
    covariance: Array
    loglik: float
    slope: float


class Likelihood:
    """U = Y - g(T, X) is normal, and W = residual - rho * U / sd(U) is a normal mixture whose
    width and whose distance between components vary with X.

    The map from (T, Y) to (W, U) has Jacobian 1, so the density is p(U) p(W | X). Each block
    of parameters enters through a linear index, which makes the exact scores cheap.
    """

    def __init__(self, y: Array, regressors: Regressors, components: int) -> None:
        self.y, self.residual, self.components = y, regressors.residual, components
        modifiers, one = regressors.modifiers, np.ones((len(y), 1))
        self.designs = {
            "g": regressors.outcome,
            "log_sd_u": one,
            "centre": modifiers,
            "width": modifiers,
            "distance": modifiers[:, 1:] if components > 1 else one[:, :0],
        }
        self.designs = {name: np.asfortranarray(design) for name, design in self.designs.items()}
        sizes = [design.shape[1] for design in self.designs.values()]
        self.cuts = np.cumsum(sizes)
        shape = np.full(3 * components if components > 1 else 0, SHAPE_RIDGE)
        self.ridge = np.r_[np.zeros(sizes[0] + 1), np.full(sum(sizes[2:]), REGRESSION_RIDGE), shape]

    def start(self, treatment: Array | float = 0.0) -> Array:
        """Least squares for U's parameters, with the given ones for W."""
        parameters = np.zeros(len(self.ridge))
        parameters[: self.cuts[0]] = g = least_squares(self.designs["g"], self.y)
        parameters[self.cuts[0]] = np.log((self.y - self.designs["g"] @ g).std() + 1e-12)
        parameters[self.cuts[1] :] = treatment
        return parameters

    def mixture_starts(self, normal: Array, w: Array) -> list[Array]:
        """Starts from the parameters of the fit with one component, and a mixture fitted to
        its scaled W. In the first the widths follow T's spread; in the second only the
        distances do."""
        centre, width = np.split(normal[self.cuts[1] :], 2)
        fit = GaussianMixture(self.components, n_init=2, reg_covar=0.01, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fit.fit(w[:: 1 + len(w) // START_ROWS, None])
        logits = np.log(fit.weights_) - np.log(fit.weights_).mean()
        shape = np.r_[
            fit.means_.ravel() * np.exp(width[0]), logits, np.log(fit.covariances_.ravel()) / 2
        ]
        return [
            self.start(np.r_[centre, width[0], share * width[1:], width[1:], shape])
            for share in (1, 0)
        ]

    def errors(self, parameters: Array, rho: float) -> tuple[Array, Array]:
        """U and W at each row, each divided by its sd given X."""
        g, log_sd_u, centre, width, _ = self._indices(parameters)
        u = (self.y - g) * np.exp(-log_sd_u)
        w = (self.residual - centre - rho * u) * np.exp(-width)
        return u, w / w.std()

    def pull(self, parameters: Array) -> Array:
        """The derivative of -log p(T | X) in T. For a normal U, E[U | T, X] is a multiple of it."""
        return self._rows(parameters, 0.0)[1][2]

    def _indices(self, parameters: Array) -> list[Array]:
        blocks = np.split(parameters, self.cuts)
        return [
            design @ block for design, block in zip(self.designs.values(), blocks, strict=False)
        ]

    def _rows(self, parameters: Array, rho: float) -> tuple[float, list[Array], Array, float]:
        """The log-likelihood, its derivatives at each row in each index and in the mixture's
        parameters, and its derivative in rho."""
        g, log_sd_u, centre, width, distance = self._indices(parameters)
        inverse_sd = np.exp(-log_sd_u[0])
        u = (self.y - g) * inverse_sd
        w = self.residual - centre - rho * u
        log_p, d_w, d_width, d_distance, d_shape = _mixture(
            w, width, distance, parameters[self.cuts[-1] :]
        )
        d_u = -u - rho * d_w
        loglik = log_p.sum() - 0.5 * u @ u - log_sd_u.sum() - 0.5 * self.ridge @ parameters**2
        return (
            loglik,
            [-d_u * inverse_sd, -d_u * u - 1, -d_w, d_width, d_distance],
            d_shape,
            -d_w @ u,
        )

    def objective(self, parameters: Array, rho: float) -> tuple[float, Array]:
        """The negative log-likelihood and its gradient."""
        with np.errstate(all="ignore"):
            loglik, indices, shape, _ = self._rows(parameters, rho)
            blocks = [d @ design for d, design in zip(indices, self.designs.values(), strict=True)]
            gradient = np.concatenate([*blocks, shape.sum(axis=1)]) - self.ridge * parameters
            usable = np.isfinite(loglik + gradient @ gradient)
        return (-loglik, -gradient) if usable else (1e30, np.zeros_like(gradient))

    def at(self, parameters: Array, rho: float) -> Solution:
        """The covariance is the inverse outer product of the scores."""
        loglik, indices, shape, slope = self._rows(parameters, rho)
        blocks = [d * design.T for d, design in zip(indices, self.designs.values(), strict=True)]
        scores = np.vstack([*blocks, shape])
        covariance = np.linalg.inv(scores @ scores.T + np.diag(self.ridge + JITTER))
        return Solution(rho, parameters, covariance, loglik, slope)

    def maximize(self, rho: float, start: Array, covariance: Array | None = None) -> Solution:
        """L-BFGS in units of standard errors, where the problem is nearly spherical."""
        if covariance is None:
            covariance = self.at(start, rho).covariance
        variance, directions = np.linalg.eigh(covariance)
        root = directions * np.sqrt(variance.clip(1e-14))

        def whitened(step: Array) -> tuple[float, Array]:
            value, gradient = self.objective(start + root @ step, rho)
            return value, gradient @ root

        found = minimize(
            whitened, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=SEARCH
        )
        return self.at(start + root @ found.x, rho)


def _mixture(w: Array, width: Array, distance: Array, shape: Array) -> tuple[Array, ...]:
    """Eq. 6: log p(W | X), and its derivatives in W, the log width, the log distance and the shape.

    The shape holds each component's offset, logit and log width. Offsets are centred, so the
    mixture's mean is zero at every X.
    """
    if not len(shape):
        precision = np.exp(-width)
        scaled = w * precision
        return (
            -0.5 * scaled**2 - width,
            -scaled * precision,
            scaled**2 - 1,
            distance,
            np.empty((0, len(w))),
        )
    offsets, logits, log_widths = shape.reshape(3, -1, 1)
    weights = np.exp(logits) / np.exp(logits).sum()
    offsets = offsets - (weights * offsets).sum()
    stretch, precision = np.exp(distance), np.exp(-width) * np.exp(-log_widths)
    scaled = (w - offsets * stretch) * precision
    square = scaled * scaled
    log_terms = np.log(weights) - log_widths - 0.5 * square
    largest = log_terms.max(axis=0)
    density = np.exp((log_terms - largest).clip(NEGLIGIBLE))
    total = density.sum(axis=0)
    membership = density / total
    pull, d_log_widths = membership * scaled * precision, membership * (square - 1)
    d_w = -pull.sum(axis=0)
    recentre = weights * (d_w * stretch)
    d_shape = np.vstack(
        [pull * stretch + recentre, membership - weights + offsets * recentre, d_log_widths]
    )
    return (
        np.log(total) + largest - width,
        d_w,
        d_log_widths.sum(axis=0),
        (offsets[:, 0] @ pull) * stretch,
        d_shape,
    )
