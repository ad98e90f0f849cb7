"""Whole jobs, from files to a saved model or predictions, beside rivals that are given every row's label."""
