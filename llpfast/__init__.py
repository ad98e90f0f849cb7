"""Train a classifier of individuals from the known proportions of groups."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without SciPy or scikit-learn.
_HOMES = {
    "BagKFold": "bags",
    "BagRANSAC": "models.ridge",
    "BagRidge": "models.ridge",
    "Bags": "bags",
    "CorrectedProportions": "models.correction",
    "LLPClassifier": "models.llp_classifier",
    "LabelRegularization": "models.label_regularization",
    "RationaleClassifier": "rationales",
    "TextFeatures": "text",
    "WithinBagKFold": "bags",
    "estimate_share": "evaluation",
    "load": "io.model_file",
    "paper_model": "models.paper",
    "save": "io.model_file",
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
