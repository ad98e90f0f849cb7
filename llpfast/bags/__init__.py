"""Groups of rows with known class proportions: the target that estimators are fitted to."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `check` need not wait a second for scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
