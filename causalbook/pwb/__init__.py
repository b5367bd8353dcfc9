"""Perturbations with backtracking."""
