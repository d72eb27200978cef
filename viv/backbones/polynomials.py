"""Polynomial features that stay few and well conditioned."""

from itertools import combinations_with_replacement
from math import comb

import numpy as np
from numpy.polynomial.legendre import legvander

from viv.data.sample import Array
from viv.storage import Storable

MAX_TERMS = 170


class Polynomial(Storable, tag="polynomial features"):
    """Products of Legendre polynomials, each scaled to a size that falls with its degree.

    The first `leading` columns (the treatment or the instruments) have a joint degree of at
    most `lead_degree`. Where all products would be too many, covariates do not interact with
    one another. Outside the training range only the linear terms go on.
    """

    stored = "centre radius degree factors mean gain"

    def __init__(self, inputs: Array, degree: int, leading: int, lead_degree: int) -> None:
        low, high = inputs.min(axis=0), inputs.max(axis=0)
        self.centre, self.radius = (high + low) / 2, np.where(high > low, (high - low) / 2, 1.0)
        self.degree = degree
        caps = [min(degree, len(np.unique(column[:2000])) - 1) or 1 for column in inputs.T]
        terms = _terms(caps, degree, leading, lead_degree)
        width = max(len(set(term)) for term in terms)
        # Each term as positions in the flattened (column, degree) table; position 0 holds ones.
        self.factors = np.zeros((len(terms), width), dtype=int)
        for row, term in zip(self.factors, terms, strict=True):
            powers = [column * (degree + 1) + term.count(column) for column in sorted(set(term))]
            row[: len(powers)] = powers
        self.mean, self.gain = np.zeros(len(terms)), np.ones(len(terms))
        raw = self(inputs[:2000])
        order = np.array([len(term) for term in terms])
        self.mean = raw.mean(axis=0) * (order > 0)
        self.gain = np.where(order > 1, 1 / order.clip(1) ** 1.5, 2.0) / np.where(
            order > 0, raw.std(axis=0).clip(0.05), 1
        )

    def __call__(self, inputs: Array) -> Array:
        unit = ((inputs - self.centre) / self.radius).T
        table = legvander(unit.clip(-1, 1), self.degree).transpose(0, 2, 1).copy()
        table[:, 1] = unit
        table = table.reshape(-1, len(inputs))
        product = table[self.factors[:, 0]]
        for factor in self.factors.T[1:]:
            product *= table[factor]
        return (product.T - self.mean) * self.gain


def _terms(caps: list[int], degree: int, leading: int, lead_degree: int) -> list[tuple[int, ...]]:
    """Each term lists a column once for every power of it."""
    columns = range(len(caps))

    def products(among: range, most: int) -> list[tuple[int, ...]]:
        return [
            term
            for order in range(most + 1)
            for term in combinations_with_replacement(among, order)
        ]

    leads, covariates = (
        products(columns[:leading], lead_degree if leading <= 4 else 1),
        columns[leading:],
    )
    if comb(len(covariates) + degree, degree) <= MAX_TERMS / 2:
        others = products(covariates, degree)
    else:
        others = [()] + [
            (column,) * power for power in range(1, degree + 1) for column in covariates
        ]
    terms = [lead + other for lead in leads for other in others if len(lead) + len(other) <= degree]
    terms = [term for term in terms if all(term.count(column) <= caps[column] for column in term)]
    return sorted(terms, key=len)[: max(MAX_TERMS, 2 * len(caps))]
