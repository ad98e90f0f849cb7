"""Evidence without labels: validation on held-out bags, class shares, strongest terms and the report."""

from llpfast.evaluation.plots import plot_noise, plot_proportions, plot_terms
from llpfast.evaluation.report import render_report
from llpfast.evaluation.result import Validation
from llpfast.evaluation.shares import ShareEstimate, estimate_share, share_from_probabilities
from llpfast.evaluation.terms import strongest_terms
from llpfast.evaluation.validation import validate

__all__ = [
    "ShareEstimate",
    "Validation",
    "estimate_share",
    "plot_noise",
    "plot_proportions",
    "plot_terms",
    "render_report",
    "share_from_probabilities",
    "strongest_terms",
    "validate",
]
