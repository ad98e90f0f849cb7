"""Estimators and the correction loop."""
