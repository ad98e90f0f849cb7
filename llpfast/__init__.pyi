# The top-level names, for type checkers and for `lazy_loader`, which needs the imports relative.
from .bags import BagKFold as BagKFold
from .bags import Bags as Bags
from .bags import WithinBagKFold as WithinBagKFold
from .core.progress import show_progress as show_progress
from .evaluation import crosstab as crosstab
from .evaluation import estimate_share as estimate_share
from .evaluation import evaluate as evaluate
from .evaluation import explain as explain
from .evaluation import share_table as share_table
from .evaluation import validate as validate
from .features import AutoFeatures as AutoFeatures
from .io.model_file import load as load
from .io.model_file import save as save
from .loss import BagLoss as BagLoss
from .models.correction import CorrectedProportions as CorrectedProportions
from .models.default.classifier import LLPClassifier as LLPClassifier
from .models.default.classifier import NoSignalWarning as NoSignalWarning
from .models.label_regularization import LabelRegularization as LabelRegularization
from .models.paper import paper_model as paper_model
from .models.ridge import BagRANSAC as BagRANSAC
from .models.ridge import BagRidge as BagRidge
from .models.tuning import tune as tune
from .rationales import RationaleClassifier as RationaleClassifier
from .text import TextFeatures as TextFeatures

__version__: str
_OPENMP_PROCESS: int | None
