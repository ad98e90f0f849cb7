"""Answers and their evidence: validation, shares, cross-tables, scores on labels, explanations and the report."""

import lazy_loader

# The names in __init__.pyi load on first use, so that predicting imports no validation and no report.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
