import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from llpfast.core.data import prepare
from llpfast.models.default.modes import two_modes
from llpfast.models.default.scores import Model
from llpfast.models.default.spectrum import find_spectrum


def test_leading_components_of_wide_data_are_the_exact_ones():
    rng = np.random.default_rng(0)
    rates = expit(rng.normal(size=(1500, 5)) @ rng.normal(0, 0.6, (5, 600)) - 3)
    X = (rng.random(rates.shape) < rates).astype(float)
    spectrum = find_spectrum(prepare(sparse.csr_array(X), sparse.csr_array(np.ones((1500, 1)))), 0)
    eigenvalues, vectors = np.linalg.eigh(np.cov(X.T, bias=True))
    np.testing.assert_allclose(spectrum.eigenvalues[:20], eigenvalues[:-21:-1], rtol=1e-3)
    np.testing.assert_allclose(np.abs(np.sum(spectrum.vectors[:, :5] * vectors[:, :-6:-1], axis=0)), 1, atol=1e-3)


def test_modes_are_found_only_where_many_columns_make_them():
    rng = np.random.default_rng(0)
    y, noise = rng.random(20_000) < 0.4, rng.normal(size=(20_000, 25))

    def modes(X):
        data = prepare(X, sparse.csr_array(np.ones((len(X), 1))))
        spectrum = find_spectrum(data, 0)
        return two_modes(Model(np.ones((25, 1)), np.zeros(1)).score(data, spectrum.mean), spectrum)

    assert modes(noise + 0.6 * y[:, None]) == (1, pytest.approx(15 * 0.4 * 0.6, rel=0.03))
    assert modes(noise)[0] == modes(np.exp(noise))[0] == 0
    assert modes(noise + np.outer(y, np.eye(25)[0] * 15))[0] == 0
