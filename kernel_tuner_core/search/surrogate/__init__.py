"""A Gaussian process over configurations, which the model-based strategies share."""
