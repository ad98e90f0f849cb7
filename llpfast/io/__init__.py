"""Users' tables, model files and the on-disk feature store."""
