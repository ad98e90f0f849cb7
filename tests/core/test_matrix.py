import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from llpfast.core import tiles
from llpfast.core.matrix import dot_once, prepare_matrix
from tests.twins import random_matrix


def assert_same_products(prepared, X, k, dtype=np.float64, tolerance=1e-11):
    rng = np.random.default_rng(0)
    W, R = (rng.normal(size=(n, k)).astype(dtype) for n in X.shape[::-1])
    for got, expected in [(prepared.dot(W), X @ W), (prepared.tdot(R), X.T @ R)]:
        assert got.dtype == dtype
        assert_allclose(got, expected, atol=tolerance * max(1, abs(expected).max()))


@pytest.mark.parametrize("k", [1, 2, 3, 4, 7, 8, 21])
@pytest.mark.parametrize("kind", ["binary", "tfidf", "real"])
@pytest.mark.parametrize("n_threads", [1, 2])
def test_products_across_blocks_and_panels(k, kind, n_threads, monkeypatch):
    monkeypatch.setattr(tiles, "BLOCK_ROWS", 700)
    rng = np.random.default_rng(k)
    X = random_matrix(rng, 3000, 70_000, 60, kind)
    X = sparse.vstack([X, sparse.csr_array(np.ones((int(kind == "binary"), 70_000)))], format="csr")
    rows = rng.permutation(X.shape[0])[:-100]
    prepared = prepare_matrix(X, rows, n_threads)
    assert_same_products(prepared, X[rows], k)
    assert_same_products(prepared, X[rows], k, np.float32, 1e-4)
    assert_same_products(prepared.squared(), X[rows].power(2), k)


@pytest.mark.parametrize("widths", [[1], [1] * 5, [2] * 4, [3, 1, 17]])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_several_operands_in_one_sweep(widths, transposed, dtype):
    rng = np.random.default_rng(0)
    X = random_matrix(rng, 1500, 700, kind="real")
    A = X.T if transposed else X
    operands = [rng.normal(size=(A.shape[1], width)).astype(dtype) for width in widths]
    for product, operand in zip(prepare_matrix(X).multiply_all(operands, transposed), operands, strict=True):
        assert_allclose(product, A @ operand, atol=1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8, bool])
def test_every_dtype_read_only(index, dtype):
    X = random_matrix(np.random.default_rng(1), 200, 50)
    X.data = np.random.default_rng(2).integers(0, 5, X.nnz).astype(dtype)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    for array in (X.data, X.indices, X.indptr):
        array.setflags(write=False)
    assert_same_products(prepare_matrix(X), X.toarray().astype(float), 3)
    assert_same_products(prepare_matrix(X).squared(), X.toarray().astype(float) ** 2, 1)
    assert_same_products(prepare_matrix(X).absolute(), abs(X.toarray().astype(float)), 3)


@pytest.mark.parametrize("form", ["csc", "coo", "lil", "dok", "bsr", "C", "F", "float32"])
@pytest.mark.parametrize("n_rows", [10, 55])
def test_every_format(form, n_rows):
    rng = np.random.default_rng(3)
    X, rows = random_matrix(rng, 60, 20, kind="real"), rng.permutation(60)[:n_rows]
    dense = {"C": X.toarray(), "F": X.toarray(order="F"), "float32": X.toarray().astype(np.float32)}
    assert_same_products(
        prepare_matrix(dense[form] if form in dense else X.asformat(form), rows), X[rows], 2, tolerance=1e-6
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tfidf_keeps_no_values_and_a_near_miss_keeps_all(dtype):
    X = random_matrix(np.random.default_rng(4), 2000, 5000, 3, "tfidf").astype(dtype)
    assert prepare_matrix(X).tiles.values.size == 0
    X.data[np.flatnonzero(X.indices == np.bincount(X.indices).argmax())[-20:]] *= 1.001
    assert prepare_matrix(X).tiles.values.size == X.nnz


@pytest.mark.parametrize("copies", [2, 70_000])
def test_repeated_entries_add_up_and_the_input_stays(copies):
    indices = np.array([1] * copies + [0, 2])
    X = sparse.csr_array((np.ones(copies + 2), indices, [0, copies + 1, copies + 2]), (2, 80_000))
    assert_array_equal(prepare_matrix(X).squared().tdot(np.ones(2))[:3], [1, copies**2, 1])
    assert X.nnz == copies + 2


def test_a_matrix_of_zeros():
    assert_same_products(prepare_matrix(sparse.csr_array((5, 3))), np.zeros((5, 3)), 2)


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(
    ("array", "value", "message"),
    [
        ("indices", 10**6, "index 1000000 is out of range"),
        ("indices", -1, "index -1 is out of range"),
        ("indptr", 10**6, "indptr"),
        ("data", np.nan, "NaN"),
        ("data", -np.inf, "infinity"),
        ("data", 1e200, "Rescale"),
    ],
)
def test_corrupt_matrices_are_refused(form, array, value, message):
    X = random_matrix(np.random.default_rng(5), 30, 10).asformat(form)
    getattr(X, array)[4] = value
    with pytest.raises(ValueError, match=message):
        prepare_matrix(X)


@pytest.mark.parametrize("kind", ["binary", "tfidf", "real"])
def test_fewer_columns_give_the_same_scores_and_lengths(kind):
    rng = np.random.default_rng(6)
    X, rows = random_matrix(rng, 400, 70_000, 40, kind), rng.permutation(400)[:300]
    fewer, columns = prepare_matrix(X, rows).for_solver(fewer=True)
    counts = np.bincount(X[rows].indices, minlength=70_000)
    assert fewer.shape[1] == np.sum(counts > 1) + np.count_nonzero(np.diff(X[rows][:, counts == 1].indptr))
    W, R = rng.normal(size=(fewer.shape[1], 2)), rng.normal(size=(300, 2))
    assert_allclose(fewer.dot(W), X[rows] @ columns.expand(W), atol=1e-11)
    assert_allclose(columns.expand(fewer.tdot(R)), X[rows].T @ R, atol=1e-11)
    assert np.linalg.norm(columns.expand(W)) == pytest.approx(np.linalg.norm(W))


def test_frequent_columns_are_held_by_the_first_panel():
    X = random_matrix(np.random.default_rng(6), 20_000, 300_000, 40, "tfidf")
    columns = np.argsort(np.bincount(X.indices))[-100:]
    narrow, places = prepare_matrix(X).holding(columns)
    assert narrow.shape[1] == tiles.PANEL
    assert_allclose(narrow.tdot(np.ones(20_000))[places], X.sum(axis=0)[columns])


def test_a_stored_zero_cannot_lead_a_merge():
    X = sparse.csr_array(([0.0, 2, 3, 5], [0, 1, 2, 3], [0, 3, 4]))
    fewer, columns = prepare_matrix(X).for_solver(fewer=True)
    assert_allclose(columns.expand(fewer.tdot(np.ones((2, 1)))).ravel(), [0, 2, 3, 5])


@pytest.mark.parametrize(("form", "d"), [(sparse.csr_array, 2), (np.asarray, 2), (np.asarray, 32)])
def test_float32_sums_of_frequent_columns_do_not_drift(form, d):
    sums = prepare_matrix(form(np.ones((200_000, d), np.float32))).tdot(np.full((200_000, 1), 0.1, np.float32))
    assert_allclose(sums, 20_000, rtol=1e-5)


@pytest.mark.parametrize(("offset", "dtype"), [(0, np.float32), (45, np.float64), (1e6, np.float64)])
def test_many_values_are_rounded_unless_they_are_large(offset, dtype, monkeypatch):
    monkeypatch.setattr("llpfast.core.matrix.MIN_SINGLE_VALUES", 100)
    X = random_matrix(np.random.default_rng(7), 200, 50, kind="real")
    X.data += offset
    X.data[0] = 200  # as a word's count may be, once
    assert prepare_matrix(X).tiles.values.dtype == dtype
    assert_same_products(prepare_matrix(X), X, 2, tolerance=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 32), (7, 33), (20_003, 47), (10, 1000)])
@pytest.mark.parametrize("k", [1, 4, 7, 16, 17])
def test_dense_products_with_thin_operands(dtype, shape, k):
    X = np.random.default_rng(10).normal(size=shape).astype(dtype)
    assert_same_products(prepare_matrix(X), X.astype(float), k, dtype, 100 * np.finfo(dtype).eps)


def test_dense_squares_and_rounded_copies():
    rng = np.random.default_rng(8)
    X, rows = rng.normal(size=(3000, 300)), rng.permutation(3000)[:2000]
    prepared = prepare_matrix(X, rows).for_solver(fewer=True)[0]
    assert_same_products(prepared, X[rows], 3, np.float32, 1e-5)
    assert_same_products(prepared, X[rows], 3)
    assert_same_products(prepared.squared(), X[rows] ** 2, 2)


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_one_product_without_a_layout(k, dtype):
    rng = np.random.default_rng(9)
    X, W = (3 * random_matrix(rng, 40_000, 500, kind="real")).astype(dtype), rng.normal(size=(500, k))
    assert_allclose(dot_once(X, W), X @ W, atol=1e-12)
    with pytest.raises(ValueError, match="499 coefficients"):
        dot_once(X, W[1:])


def test_text_is_sent_to_text_features():
    with pytest.raises(ValueError, match="AutoFeatures"):
        prepare_matrix(["a post", "another"])
