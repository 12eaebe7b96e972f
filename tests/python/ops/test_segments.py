import numpy as np
import pytest
import torch
from checks import assert_close, assert_equal, scratch_of
from toolchain import needs_cuda

import nearfield as nf

EMPTY = {"sum": 0, "mean": 0, "prod": 1, "min": 0, "max": 0, "logsumexp": -np.inf}
FORMS = ["splits", "sorted ids", "ids"]
# Around one block, across several, and past a group of blocks.
LENGTHS = [3, 0, 1, 127, 128, 129, 0, 0, 700, 5, 40_000, 2, 0]


def grouping(rng, lengths, form):
    """The ids of the rows, and the arguments that name their segments."""
    ids = np.repeat(np.arange(len(lengths)), lengths)
    if form == "splits":
        return ids, {"splits": np.cumsum([0, *lengths])}
    ids = rng.permutation(ids) if form == "ids" else ids
    return ids, {"ids": np.int32(ids), "num_segments": len(lengths), "is_sorted": form != "ids"}


def reference(values, ids, count, reduce):
    function = np.logaddexp.reduce if reduce == "logsumexp" else getattr(np, reduce)
    out = np.full((count, *values.shape[1:]), EMPTY[reduce], np.float64)
    for segment in np.unique(ids):
        out[segment] = function(np.float64(values[ids == segment]), axis=0)
    return out


def call(device, op, values, *arguments, **options):
    found = op(device.put(values), *arguments, **device.put_all(options))
    return tuple(map(device.get, found)) if isinstance(found, tuple) else device.get(found)


@pytest.mark.parametrize("reduce", EMPTY)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("dtype", "channels"), [("f4", ()), ("f4", (2, 4)), ("f2", (8,)), ("f2", (3,)), ("f8", (5,))]
)
def test_reductions_equal_numpy(device, rng, reduce, form, dtype, channels):
    ids, segments = grouping(rng, LENGTHS, form)
    values = rng.normal(size=(len(ids), *channels))
    values = (1 + values / 500 if reduce == "prod" else values).astype(dtype)
    found = call(device, nf.segment_reduce, values, reduce, **segments)
    expected = reference(values, ids, len(LENGTHS), reduce)
    is_finite = np.isfinite(expected)
    assert found.dtype == dtype
    assert_equal(found[~is_finite], expected[~is_finite].astype(dtype))
    tolerance = {"f2": 1e-3, "f4": 3e-5 if reduce == "prod" else 2e-6, "f8": 1e-13}[dtype]
    assert_close(found[is_finite], expected[is_finite], tolerance)
    if reduce != "logsumexp":
        assert_equal(found, nf.segment_reduce(values, reduce, **segments))


@pytest.mark.parametrize("channels", [1, 64, 300, 1030])
@pytest.mark.parametrize("form", FORMS)
def test_any_width(device, rng, channels, form):
    lengths = [2, 0, 2500, 17]
    ids, segments = grouping(rng, lengths, form)
    values = np.float32(rng.integers(-9, 9, (len(ids), channels)))
    sums = call(device, nf.segment_reduce, values, **segments)
    assert_equal(sums, np.float32(reference(values, ids, 4, "sum")))
    segments.pop("num_segments", None)
    assert_equal(call(device, nf.segment_expand, sums, **segments), sums[ids])


def test_many_unsorted_rows_keep_their_order(any_device, rng):
    ids = rng.integers(-1, 1001, 1_200_001)
    order = np.argsort(ids, kind="stable")
    ranks = np.empty_like(ids)
    ranks[order] = np.arange(len(ids)) - np.searchsorted(ids[order], ids[order])
    found = call(any_device, nf.segment_ranks, ids, num_segments=1000, check=False)
    assert_equal(found, np.where((ids >= 0) & (ids < 1000), ranks, -1))


@pytest.mark.parametrize("reduce", ["min", "max"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "i8"])
def test_an_extreme_is_at_its_lowest_row(device, rng, reduce, form, dtype):
    ids, segments = grouping(rng, LENGTHS, form)
    values = rng.integers(-50, 50, (len(ids), 8)).astype(dtype)
    found, positions = call(
        device, nf.segment_reduce, values, reduce, return_positions=True, **segments
    )
    expected = np.full(found.shape, -1)
    for segment in np.unique(ids):
        rows = np.flatnonzero(ids == segment)
        expected[segment] = rows[getattr(np, f"arg{reduce}")(values[rows], 0)]
    assert_equal(positions, expected)
    assert_equal(found, reference(values, ids, len(LENGTHS), reduce).astype(dtype))


@pytest.mark.parametrize(("reduce", "sign"), [("max", 1), ("min", -1)])
def test_nan_and_infinity_in_an_extreme(device, reduce, sign):
    values = sign * np.float32([1, np.nan, 2, np.nan, -np.inf, -np.inf, np.nan])
    options = {"splits": np.array([0, 4, 6, 7]), "return_positions": True}
    for skip_nan, best, rows in (
        (False, [np.nan, -np.inf, np.nan], [1, 4, 6]),
        (True, [2, -np.inf, 0], [2, 4, -1]),
    ):
        found = call(device, nf.segment_reduce, values, reduce, skip_nan=skip_nan, **options)
        assert_equal(found[0], sign * np.float32(best))
        assert found[1].tolist() == rows


def test_integers(device):
    top = np.iinfo(np.int64).max
    values, splits = np.array([top, top - 2, -7, 0, -top - 1]), np.array([0, 2, 4, 5, 5])
    for reduce, expected in {
        "mean": [top - 1, -3, -top - 1, 0],
        "sum": [-4, -7, -top - 1, 0],
        "prod": [3, 0, -top - 1, 1],
        "max": [top, 0, -top - 1, 0],
    }.items():
        assert call(device, nf.segment_reduce, values, reduce, splits=splits).tolist() == expected


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_values_are_summed_in_float32(torch_device, dtype):
    values = torch.ones(8192, 8, dtype=dtype, device=torch_device)
    assert (nf.segment_reduce(values, splits=[0, 8192]) == 8192).all()
    assert (nf.segment_reduce(100 * values, "mean", splits=[0, 8192]) == 100).all()
    assert (nf.segment_softmax(values, splits=[0, 8192]) == 1 / 8192).all()


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("dtype", "channels", "tolerance"),
    [("f4", 1, 2e-6), ("f4", 12, 2e-6), ("f2", 8, 1e-3), ("f8", 3, 1e-12)],
)
def test_softmax_equals_numpy(device, rng, log, form, dtype, channels, tolerance):
    ids, segments = grouping(rng, LENGTHS, form)
    values = (3 * rng.normal(size=(len(ids), channels)) + 100 * (ids[:, None] % 3 - 1)).astype(
        dtype
    )
    expected = values - reference(values, ids, len(LENGTHS), "logsumexp")[ids]
    found = call(device, nf.segment_softmax, values, log=log, **segments)
    assert_close(found, expected if log else np.exp(expected), tolerance)


def test_softmax_of_masked_and_uncovered_rows(device):
    values = np.float32([9] * 300 + [-np.inf, 5, 5, np.nan, 1] + [9] * 300)
    found = call(device, nf.segment_softmax, values, splits=np.array([300, 303, 305]))
    assert_equal(found, np.float32([0] * 301 + [0.5, 0.5, np.nan, np.nan] + [0] * 300))


def test_rows_in_no_segment(device):
    values, ids = np.float32([1, 2, 4, 8]), np.array([1, -1, 2, 1])
    unchecked = {"ids": ids, "check": False}
    assert call(device, nf.segment_reduce, values, num_segments=2, **unchecked).tolist() == [0, 9]
    assert call(device, nf.segment_reduce, values, **unchecked).tolist() == [0, 9, 4]
    assert call(device, nf.segment_expand, values[:2], **unchecked).tolist() == [2, 0, 0, 2]
    splits = np.array([1, 1, 3])
    assert call(device, nf.segment_reduce, values, splits=splits).tolist() == [0, 6]
    assert call(device, nf.segment_expand, values[:2], splits=splits).tolist() == [0, 2, 2]
    assert call(device, nf.segment_expand, values[:2], splits=splits, num_rows=4).tolist() == [
        0,
        2,
        2,
        0,
    ]


def test_unchecked_disorder_stays_within_the_arrays(device, rng):
    values = np.ones((3000, 4), np.float32)
    for _ in range(10):
        splits, ids = rng.integers(-500, 4000, 30), rng.integers(-5, 40, 3000)
        for segments in ({"splits": splits}, {"ids": ids, "is_sorted": True}):
            sums = call(device, nf.segment_reduce, values, check=False, **segments)
            assert call(device, nf.segment_softmax, values, check=False, **segments).shape == (
                3000,
                4,
            )
            rows = call(device, nf.segment_expand, sums, num_rows=3000, check=False, **segments)
            assert rows.shape == (3000, 4)


def layer_named(name, segments):
    if "softmax" in name:
        return lambda x: nf.segment_softmax(x, log="log" in name, **segments)
    return lambda x: nf.segment_reduce(x, name, **segments).clamp(min=-99) ** 2


@pytest.mark.parametrize("name", [*EMPTY, "softmax", "log softmax"])
@pytest.mark.parametrize("form", ["splits", "ids"])
def test_gradients_of_two_orders(torch_device, rng, name, form):
    segments = {"splits": torch.tensor([1, 4, 4, 5, 8], device=torch_device)}
    if form == "ids":
        ids = torch.tensor([3, 0, -1, 2, 0, 3, 3, 0, 7], device=torch_device)
        segments = {"ids": ids, "num_segments": 4, "check": False}
    values = rng.normal(size=(9, 3))
    if name == "prod":
        values[[1, 5, 6], [0, 1, 1]] = 0
    leaf = torch.tensor(values, device=torch_device, requires_grad=True)
    assert torch.autograd.gradcheck(layer_named(name, segments), [leaf])
    assert torch.autograd.gradgradcheck(layer_named(name, segments), [leaf])


@pytest.mark.parametrize("name", ["mean", "max", "softmax", "log softmax"])
def test_gradients_of_long_segments_equal_pytorchs(torch_device, rng, name):
    lengths = [300, 2, 20_000]
    leaf = torch.tensor(
        rng.normal(size=(sum(lengths), 4)), dtype=torch.float32, device=torch_device
    ).requires_grad_()
    out = layer_named(name, {"splits": np.cumsum([0, *lengths]).tolist()})(leaf)
    plain = {
        "mean": lambda x: x.mean(0, True) ** 2,
        "max": lambda x: x.amax(0, True) ** 2,
        "softmax": lambda x: x.softmax(0),
        "log softmax": lambda x: x.log_softmax(0),
    }[name]
    weights = torch.tensor(rng.normal(size=out.shape), device=torch_device)
    (expected,) = torch.autograd.grad(
        torch.cat([plain(x) for x in leaf.double().split(lengths)]), leaf, weights
    )
    (found,) = torch.autograd.grad(out, leaf, weights.float())
    assert_close(found.cpu().numpy(), expected.cpu().numpy())


@pytest.mark.parametrize("name", [*EMPTY, "softmax"])
def test_a_result_may_be_changed_in_place(name):
    leaf = torch.rand(4, 2, requires_grad=True)
    out = (
        nf.segment_softmax(leaf, splits=[0, 4])
        if name == "softmax"
        else nf.segment_reduce(leaf, name, splits=[0, 4])
    )
    (once,) = torch.autograd.grad(out[0].sum(), leaf, retain_graph=True)
    assert torch.equal(torch.autograd.grad(out.mul_(2)[0].sum(), leaf)[0], 2 * once)


@needs_cuda
@pytest.mark.parametrize("channels", [1, 64, 1000])
@pytest.mark.parametrize("rows", [500_000, 2_000_000])
def test_scratch_is_at_most_16_bytes_a_row(channels, rows):
    values = torch.ones(rows, channels, dtype=torch.float16, device="cuda")
    ids = torch.randint(rows // 16, (rows,), device="cuda")
    for work in (
        lambda: nf.segment_reduce(values, "max", ids=ids),
        lambda: nf.segment_softmax(values, ids=ids),
    ):
        assert scratch_of(work)[1] <= 16 * rows + 2**21


VALUES, IDS = np.ones((3, 2), np.float32), np.array([0, 2, 1])


@pytest.mark.parametrize(
    ("op", "values", "options", "error", "message"),
    [
        ("reduce", VALUES, {}, ValueError, "splits or ids must be given"),
        ("reduce", VALUES, {"ids": IDS, "splits": IDS}, ValueError, "splits and ids must not both"),
        ("reduce", VALUES, {"ids": IDS[:2]}, ValueError, "ids must have shape"),
        ("reduce", VALUES, {"ids": 1.0 * IDS}, TypeError, "ids must be int32 or int64"),
        (
            "reduce",
            VALUES,
            {"ids": IDS, "num_segments": 2},
            IndexError,
            "ids must be from 0 to 1, got 2 at position 1",
        ),
        (
            "reduce",
            VALUES,
            {"ids": -IDS},
            IndexError,
            "ids must be from 0 to .*, got -2 at position 1",
        ),
        ("reduce", VALUES, {"ids": IDS << 40}, IndexError, "ids must be from 0 to"),
        (
            "reduce",
            VALUES,
            {"ids": IDS, "is_sorted": True},
            ValueError,
            "ids must be sorted, got 1 at position 2",
        ),
        (
            "reduce",
            VALUES,
            {"ids": IDS, "num_segments": -1},
            ValueError,
            "num_segments must be at least 0",
        ),
        (
            "reduce",
            VALUES,
            {"ids": IDS, "num_segments": 2**31},
            ValueError,
            "there must be at most",
        ),
        (
            "reduce",
            VALUES,
            {"splits": IDS},
            ValueError,
            "splits must rise within 0 to 3, got 1 at position 2",
        ),
        (
            "reduce",
            VALUES,
            {"splits": np.array([0, 4])},
            ValueError,
            "splits must rise within 0 to 3, got 4",
        ),
        (
            "reduce",
            VALUES,
            {"splits": IDS[:0]},
            ValueError,
            "the length of splits must be at least 1",
        ),
        ("reduce", VALUES, {"ids": IDS, "reduce": "median"}, ValueError, "reduce must be"),
        (
            "reduce",
            VALUES,
            {"ids": IDS, "return_positions": True},
            ValueError,
            "return_positions needs a minimum",
        ),
        ("reduce", IDS, {"ids": IDS, "reduce": "logsumexp"}, TypeError, "values must have a float"),
        ("softmax", IDS, {"ids": IDS}, TypeError, "values must have a float"),
        ("expand", VALUES, {"splits": IDS}, ValueError, "splits must have length 4, got 3"),
        ("expand", VALUES[:2], {"ids": IDS}, IndexError, "ids must be from 0 to 1"),
        ("ranks", IDS - 1, {}, IndexError, "ids must be from 0"),
    ],
)
def test_the_error_names_the_argument(any_device, op, values, options, error, message):
    with pytest.raises(error, match=f"^segment_{op}: {message}"):
        call(any_device, getattr(nf, f"segment_{op}"), values, **options)
