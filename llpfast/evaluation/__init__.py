"""Answers and their evidence: validation, shares, cross-tables, scores on labels, explanations and the report."""

from llpfast.evaluation.crosstabs import crosstab
from llpfast.evaluation.explanations import explain
from llpfast.evaluation.metrics import evaluate
from llpfast.evaluation.plots import plot_crosstab, plot_noise, plot_proportions, plot_shares, plot_terms
from llpfast.evaluation.report import render_report
from llpfast.evaluation.result import Validation
from llpfast.evaluation.shares import ShareEstimate, estimate_share, share_from_probabilities, share_table
from llpfast.evaluation.tally import drift_notice
from llpfast.evaluation.terms import strongest_terms
from llpfast.evaluation.validation import validate

__all__ = [
    "ShareEstimate",
    "Validation",
    "crosstab",
    "drift_notice",
    "estimate_share",
    "evaluate",
    "explain",
    "plot_crosstab",
    "plot_noise",
    "plot_proportions",
    "plot_shares",
    "plot_terms",
    "render_report",
    "share_from_probabilities",
    "share_table",
    "strongest_terms",
    "validate",
]
