"""Whole fits beside NumPy/SciPy and PyTorch: `python -m bench.speed`."""
