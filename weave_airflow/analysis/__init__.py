"""Computations that rules share."""
