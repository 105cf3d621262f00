"""Numba kernels: the only code that imports the compiler. Tests tie each one to plain NumPy."""
