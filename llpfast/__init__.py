"""Train a classifier of individuals from the known proportions of groups."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"


def _load_openmp() -> None:
    """Load the OpenMP runtime with a short spin; it reads the setting once.

    By default its idle threads spin for milliseconds. On a busy machine they then hold the core that their partner
    needs, and a fit can take 50 times as long.
    """
    chosen = {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if not chosen:
        os.environ["GOMP_SPINCOUNT"] = "10000"
    try:
        import_module("llpfast._runtime")
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{os.path.dirname(__file__)} holds llpfast's sources, but not its compiled extensions. "
            "Run Python from outside the checkout, or install it with `pip install -e .`."
        ) from error
    finally:
        if not chosen:
            del os.environ["GOMP_SPINCOUNT"]


_load_openmp()

# Names load on first use, so that the command line starts without SciPy or scikit-learn.
_HOMES = {
    "BagKFold": "bags",
    "BagRANSAC": "models.ridge",
    "BagRidge": "models.ridge",
    "Bags": "bags",
    "CorrectedProportions": "models.correction",
    "LLPClassifier": "models.default.classifier",
    "LabelRegularization": "models.label_regularization",
    "RationaleClassifier": "rationales",
    "TextFeatures": "text",
    "WithinBagKFold": "bags",
    "estimate_share": "evaluation",
    "load": "io.model_file",
    "paper_model": "models.paper",
    "save": "io.model_file",
    "tune": "models.tuning",
    "validate": "evaluation",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'llpfast' has no attribute {name!r}")
        return getattr(import_module(f"llpfast.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
