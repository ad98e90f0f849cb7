"""Users' tables, model files and the on-disk feature store; and the jobs behind the command line."""

import lazy_loader

# The names in __init__.pyi load on first use, so that reading files imports no evaluation and no default model.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
