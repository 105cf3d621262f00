"""Solvers that need no training, for any operator."""
