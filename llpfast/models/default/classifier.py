"""The classifier that tunes itself without labels."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from llpfast.bags import Bags
from llpfast.bags.checks import check_class_shares
from llpfast.core.data import Data
from llpfast.core.settings import BOOLEAN, SEED
from llpfast.core.threads import serial_blas
from llpfast.loss.link import by_class, outputs
from llpfast.models.base import BagClassifier
from llpfast.models.default.calibration import calibrate, finish
from llpfast.models.default.evidence import weigh_evidence
from llpfast.models.default.refinement import refine
from llpfast.models.default.spectrum import find_spectrum
from llpfast.models.default.stacking import stack
from llpfast.models.default.targets import find_targets


class LLPClassifier(BagClassifier):
    """A linear classifier of rows, learnt from the class proportions of bags, with nothing to tune.

    It estimates how noisy each source of proportions is, learns from the unlabelled rows in and outside the bags,
    and settles its own regularisation by evidence and on held-out bags. Labelled rows may be among the bags, or be
    all of `y`. docs/llp-classifier.md describes the method.

    Parameters
    ----------
    class_shares : mapping of class to share, or array of shape (n_classes,), optional
        The classes' shares among the training rows, if known. They place the threshold, which biased proportions
        would misplace. By default they are estimated, and never assumed equal.
    n_threads : int, optional
        By default, all available cores.
    random_state : int, RandomState or None, default=0
        Seeds the search for components.
    count_likelihood : bool, default=True
        Use the exact probability of the count for two-class bags of up to 12 rows, where a source's proportions
        are all whole counts of its rows. Other bags use the cross-entropy of their mean probability.

    Attributes
    ----------
    classes_, coef_, intercept_
        As in `LogisticRegression`: one output for two classes, else one per class.
    class_prior_ : ndarray of shape (n_classes,)
        The classes' estimated shares among the training rows.
    noise_ : dict of source name to float
        The estimated standard deviation of a stated proportion around the bag's true one. It includes whatever
        differences between bags the features cannot explain. Labelled rows are taken as exact.
    """

    uses_all_rows = True
    is_calibrated = True
    rules: ClassVar = {
        "count_likelihood": BOOLEAN,
        "random_state": SEED,
    }

    def __init__(
        self,
        class_shares: Any = None,
        n_threads: int | None = None,
        random_state: Any = 0,
        *,
        count_likelihood: bool = True,
    ) -> None:
        self.class_shares = class_shares
        self.n_threads = n_threads
        self.random_state = random_state
        self.count_likelihood = count_likelihood

    def fit_prepared(self, data: Data, bags: Bags) -> Self:
        """As `fit`, on what `prepare` returned."""
        stated = None if self.class_shares is None else outputs(check_class_shares(self.class_shares, bags.classes))
        seed = int(check_random_state(self.random_state).randint(2**31))
        given, (data, columns) = data, data.for_solver(fewer=False)
        with serial_blas():
            if ("spectrum", seed) not in given.cache:
                given.cache["spectrum", seed] = find_spectrum(data, seed, self.n_threads)
            spectrum = given.cache["spectrum", seed]
            targets = find_targets(data, bags, spectrum)
            evidence = weigh_evidence(data, spectrum, targets)
            mixed = stack(data, spectrum, targets, evidence)
            model, corrected, separation = calibrate(data, spectrum, targets, evidence, mixed, stated)
            model = refine(
                data, spectrum, corrected, evidence, model, separation, self.count_likelihood, self.n_threads
            )
            model, shares = finish(data, spectrum, model, separation, stated)
        self._describe(data, bags)
        self.coef_ = columns.expand(model.weights).T.copy()
        self.intercept_ = model.intercept - spectrum.mean @ model.weights
        self.class_prior_ = by_class(shares)
        self.noise_ = {
            str(bags.source_names[source]): float(np.sqrt(evidence.noise[source]))
            for source in np.unique(targets.sources)
        }
        return self
