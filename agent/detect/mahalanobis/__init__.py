"""The calibrated Mahalanobis model."""
