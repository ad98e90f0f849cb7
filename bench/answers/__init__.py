"""Error, coverage and width of shares, cross-tables, scores on labels and verdicts."""
