"""Logistic regression with an L2 penalty."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Logistic:
    weights: np.ndarray
    bias: float

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -(features @ self.weights + self.bias)))

    def accuracy(self, features: np.ndarray, labels: np.ndarray) -> float:
        """The mean of the two classes' accuracies, so that guessing the commoner scores 0.5."""
        right = (self.probabilities(features) >= 0.5) == labels
        return float(np.mean([right[labels == label].mean() for label in set(labels.tolist())]))


def fit_logistic(
    features: np.ndarray, labels: np.ndarray, *, c: float = 1.0, has_bias: bool = True
) -> Logistic:
    """Minimises |w|²/2 + c · (summed log loss). Both classes carry the same total weight."""
    from scipy.optimize import minimize

    signs, features = np.where(labels, 1.0, -1.0), features.astype(float)
    shares = c * len(labels) / 2 / np.where(labels, labels.sum(), (~labels).sum())

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = values[:-1], values[-1]
        margins = signs * (features @ weights + bias)
        slopes = -shares * signs * np.exp(-np.logaddexp(0, margins))
        gradient = np.append(slopes @ features + weights, has_bias * slopes.sum())
        return shares @ np.logaddexp(0, -margins) + weights @ weights / 2, gradient

    start = np.zeros(features.shape[1] + 1)
    found = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}).x
    return Logistic(found[:-1], float(found[-1]))
