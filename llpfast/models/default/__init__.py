"""The steps of `LLPClassifier`. Each reaches the rows through `Data` alone.

Scores have one column for two classes, and one per class otherwise; these columns are called outputs.
"""
