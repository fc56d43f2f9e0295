"""Finite differences, path integrals and searches, on NumPy alone."""
