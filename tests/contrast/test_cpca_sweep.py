from functools import cache
from itertools import product

import pytest
import torch
from contrast import reference
from hypothesis import given
from hypothesis import strategies as st

cpca_sweep = torch.ops.fcl.cpca_sweep
DTYPES = [torch.float32, torch.float64]
# Small matrices are solved several at a time in the lanes of a vector, and large ones by Lanczos.
SIZES = [24, 301]


def covariance(rows, d, dtype=torch.float64):
    x = torch.randn(rows, d, dtype=torch.float64)
    return (x.T @ x / rows).to(dtype)


def rotated(spectrum):
    q = torch.linalg.qr(torch.randn(len(spectrum), len(spectrum), dtype=torch.float64)).Q
    return q * spectrum.double() @ q.T


def assert_top_eigenpairs(a, b, alphas, k=1):
    """Judges by value, residual and orthogonality, which stay meaningful at ties."""
    a, b = (each.tril() + each.tril(-1).T for each in (a, b))
    values, vectors = cpca_sweep(a, b, alphas, k)
    assert values.shape == (len(alphas), k)
    assert vectors.shape == (len(alphas), k, len(a))
    assert values.dtype == vectors.dtype == a.dtype
    tolerance = 32 * torch.finfo(a.dtype).eps
    a, b, values, vectors = (each.double().cpu() for each in (a, b, values, vectors))
    spectrum = cache(lambda alpha: torch.linalg.eigvalsh(a - alpha * b))
    norm_a = spectrum(0.0).abs().max()
    norm_b = norm_a if torch.equal(a, b) else torch.linalg.eigvalsh(b).abs().max()
    for alpha, value, vector in zip(alphas.tolist(), values, vectors, strict=True):
        contrast, norm = a - alpha * b, norm_a + abs(alpha) * norm_b
        assert (value - spectrum(alpha)[-k:].flip(0)).abs().max() <= tolerance * norm
        assert (vector @ contrast - value[:, None] * vector).norm(dim=1).max() <= tolerance * norm
        assert (vector @ vector.T - torch.eye(k)).abs().max() <= tolerance
        assert (vector.amax(1) >= -vector.amin(1)).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("d", [1, 2, 3, 8, 17, 100, 144, 145, 403])
def test_top_vector(d, dtype, grid, device):
    a, b = (covariance(2 * d, d, dtype).to(device) for _ in range(2))
    assert_top_eigenpairs(a, b, grid if d <= 100 else grid[::4])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("d", "k"), [(2, 2), (13, 3), (13, 13), (150, 5)])
def test_several_components_of_rank_deficient_covariances(d, k, dtype, grid):
    a, b = (covariance(d // 3 + 1, d, dtype) for _ in range(2))
    assert_top_eigenpairs(a, b, 100 * grid[::6], k)


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("d", SIZES)
def test_equals_the_reference_in_sign_too(d, k, grid):
    arguments = covariance(500, d), covariance(500, d), grid[::5], k
    torch.testing.assert_close(cpca_sweep(*arguments), reference.cpca_sweep(*arguments))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("d", SIZES)
@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("zero", 1),
        *product(["identity", "rank one", "diagonal", "tied"], [1e-30, 1e-13, 1e-1, 1e30]),
    ],
)
def test_degenerate_matrices(kind, size, d, dtype):
    matrix = {
        "zero": lambda: torch.zeros(d, d),
        "identity": lambda: torch.eye(d),
        "rank one": lambda: covariance(1, d),
        "diagonal": lambda: torch.logspace(-12, 0, d)[torch.randperm(d)].diag(),
        "tied": lambda: rotated(torch.tensor([0.5, 1, 1, 2, 2]).repeat(d)[:d]),
    }[kind]()
    matrix = (matrix.double() * size).to(dtype)
    assert_top_eigenpairs(matrix, matrix, torch.tensor([0, 0.5, 1, 3]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("d", SIZES)
def test_the_top_vector_jumps_between_branches(d, dtype):
    # Tangents of a parabola: each α has its own axis on top, orthogonal to its neighbours'.
    slopes = torch.linspace(0, 1, d)
    a, b = (1 - (1 - slopes) ** 2).diag(), slopes.diag()
    assert_top_eigenpairs(a.to(dtype), b.to(dtype), torch.linspace(0, 2, 17))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("crowding", [1e-2, 1e-4, 1e-6, 1e-10])
def test_a_crowded_top_above_a_wide_spectrum(crowding, dtype):
    d = SIZES[-1]
    top = 1 - crowding * torch.rand(d // 2, dtype=torch.float64)
    a = rotated(torch.cat([top, -torch.logspace(-1, 3, d - d // 2)]))
    assert_top_eigenpairs(a.to(dtype), torch.eye(d, dtype=dtype), torch.tensor([0, 1, 2.0]))


@given(
    d=st.sampled_from([5, 33, 280]),
    alphas=st.lists(st.sampled_from([-2, 0, 0.3, 1, 1 + 1e-9, 7, 1000]), min_size=1, max_size=9),
    dtype=st.sampled_from(DTYPES),
)
def test_any_order_of_alphas_and_indefinite_matrices(d, alphas, dtype):
    a, b = torch.randn(2, d, d, dtype=dtype)
    assert_top_eigenpairs(a, b, torch.tensor(alphas, dtype=torch.float64))


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("d", SIZES)
def test_reads_the_lower_triangles_at_any_strides(d, k, grid):
    a, b = covariance(400, d), covariance(400, d)
    spoilt = [(each.tril() + torch.full_like(each, torch.nan).triu(1)) for each in (a, b)]
    strided = [each.T.contiguous().T for each in spoilt]
    expected = cpca_sweep(a, b, grid[::8].clone(), k)
    for pair in spoilt, strided:
        torch.testing.assert_close(cpca_sweep(*pair, grid[::8], k), expected, rtol=0, atol=0)


def test_a_long_sweep_is_split_into_short_calls(monkeypatch, grid):
    arguments = covariance(40, 12), covariance(40, 12), grid
    expected = cpca_sweep(*arguments)
    monkeypatch.setattr("fcl_ext.contrast._sweep.solvers.direct._WORK_PER_CALL", 2e6)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        torch.testing.assert_close(cpca_sweep(*arguments), expected)
    assert sum(event.name == "fcl::_cpca_sweep" for event in profile.events()) == 5


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", ["random", "tied", "negative", "zero", "huge"])
def test_a_few_vectors_of_a_large_matrix_come_one_by_one(kind, dtype, matrix_solver):
    matrix_solver("deflation")
    a, b = covariance(400, 160).double(), covariance(50, 160).double()
    turn = torch.linalg.qr(a).Q
    tied = turn * torch.tensor([5.0] * 3 + [1] * 157) @ turn.T
    a, b = {"tied": (tied, tied), "negative": (-a, b), "zero": (0 * a, 0 * b)}.get(kind, (a, b))
    unit, alphas = 1e30 if kind == "huge" else 1, torch.tensor([0, 0.5, 100])
    lower = (
        (each * unit).to(dtype).tril() + torch.full_like(each, torch.nan, dtype=dtype).triu(1)
        for each in (a, b)
    )
    values, vectors = (each.double() for each in cpca_sweep(*lower, alphas, 4))
    for alpha, value, vector in zip(alphas, values / unit, vectors, strict=True):
        contrast, eps = a - alpha * b, 64 * torch.finfo(dtype).eps
        bounds = {"rtol": 0, "atol": eps * float(torch.linalg.matrix_norm(contrast, 2))}
        torch.testing.assert_close(value, torch.linalg.eigvalsh(contrast)[-4:].flip(0), **bounds)
        torch.testing.assert_close(vector @ contrast, value[:, None] * vector, **bounds)
        assert (vector.amax(1) >= -vector.amin(1)).all()
        torch.testing.assert_close(vector @ vector.T, torch.eye(4).double(), rtol=0, atol=eps)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64])
def test_registration(dtype, grid):
    a, b = ((10 * covariance(9, 4)).to(dtype) for _ in range(2))
    torch.library.opcheck(cpca_sweep.default, (a, b, grid, 2))


EYE, ONE = torch.eye(3), torch.ones(1)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((EYE, torch.eye(4), ONE), ValueError, r"\[3, 3\] and \[4, 4\]"),
        ((EYE[:2], EYE[:2], ONE), ValueError, r"shape \[d, d\]"),
        ((EYE, EYE, ONE, 0), ValueError, "k must be from 1 to d = 3, but got 0"),
        ((EYE, EYE, ONE, 4), ValueError, "but got 4"),
        ((EYE, EYE, ONE[:0]), ValueError, "alphas must have shape"),
        ((EYE, EYE, ONE * torch.inf), ValueError, "alphas must be finite"),
        ((EYE / 0, EYE, ONE), ValueError, "NaN or infinity"),
        ((EYE, EYE * torch.nan, ONE), ValueError, "NaN or infinity"),
        ((EYE.cfloat(), EYE, ONE), TypeError, "real"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        cpca_sweep(*arguments)
