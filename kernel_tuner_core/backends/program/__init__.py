"""Whole programs, built with compiler flags in a copy of their folder and run as processes."""
