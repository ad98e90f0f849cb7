"""Users' files, in and out. Nothing here knows of models."""
