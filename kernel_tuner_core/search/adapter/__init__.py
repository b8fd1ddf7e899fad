"""Runs strategies that were not written for this session: SciPy's, Kernel Tuner's and the user's."""
