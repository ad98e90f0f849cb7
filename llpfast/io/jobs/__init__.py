"""The jobs behind the command line. They join tables, models and stores, and alone choose the estimator."""
