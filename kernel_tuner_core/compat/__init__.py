"""Kernel Tuner's modules, as far as scripts import them. `aliases` serves them under their usual names."""
