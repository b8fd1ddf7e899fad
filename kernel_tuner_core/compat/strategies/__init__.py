"""Kernel Tuner's `strategies`: what a custom strategy is built on. The named ones are chosen by name."""
