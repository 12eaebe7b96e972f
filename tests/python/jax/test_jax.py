"""Under JAX's `jit`, `grad` and `vmap`, on its default device."""

import os

import numpy as np
import pytest
import search_reference
import torch
import traced_cases

import nearfield as nf

# PyTorch's tests need the GPU's memory too.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
jnp = jax.numpy


def assert_equal(found, expected):
    for array, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(array, wanted)


def loss_of(results, xp):
    smooth = [x for x in results if "float" in str(x.dtype)]
    return sum((xp.where(xp.isfinite(x), x, 0) ** 2).sum() for x in smooth)


@pytest.mark.parametrize("program", traced_cases.FIXED_SHAPES)
def test_results_and_gradients_are_those_of_plain_calls(program):
    def function(arrays):
        results = program(*arrays)
        return loss_of(results, jnp), results

    arrays = traced_cases.arrays_for(30)
    gradients, found = jax.jit(jax.grad(function, has_aux=True))(arrays)

    leaves = [torch.tensor(x, requires_grad=True) for x in arrays]
    results = program(*leaves)
    expected = torch.autograd.grad(loss_of(results, torch), leaves, materialize_grads=True)
    for array, wanted in zip([*found, *gradients], [*results, *expected], strict=True):
        wanted = wanted.detach().numpy()
        largest = np.abs(wanted[np.isfinite(wanted)]).max()
        tolerance = 1e-5 * largest if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(array, wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize("x64", [False, True])
def test_knn_is_exact_in_either_width(rng, x64):
    points = rng.random((50, 3), np.float64 if x64 else np.float32)
    with jax.enable_x64(x64):
        found = jax.jit(lambda x: nf.knn(x, k=5))(points)
        listed = jax.jit(lambda x: nf.radius_search(x, radius=0.3, sort="index", capacity=99))(
            points
        )
    assert_equal(traced_cases.parts(found), search_reference.knn(points, k=5))
    plain = nf.radius_search(points, radius=0.3, sort="index", capacity=99)
    assert_equal(traced_cases.parts(listed), traced_cases.parts(plain))
    assert found.indices.dtype == listed.splits.dtype == (np.int64 if x64 else np.int32)


def step(points, queries, features, filters):
    found = nf.radius_search(points, queries, radius=0.3, capacity=300)
    out = nf.continuous_conv(features, filters, points, queries, found, extent=0.6)
    nearest = nf.knn(points, queries, k=3)
    picks = (
        nf.farthest_point_sample(points, 4),
        nf.ball_query(points, queries, radius=0.3, nsample=4),
    )
    return out.sum() + nearest.distances.sum(), [out, found.indices, nearest.indices, *picks]


@pytest.mark.parametrize("axes", [(0, 0, 0, None), (None, 0, None, 0)])
def test_vmap_equals_a_loop(axes):
    stacks = [
        np.stack(x) for x in zip(*(traced_cases.arrays_for(20, i) for i in range(3)), strict=True)
    ]
    function = jax.grad(step, argnums=(0, 1, 2, 3), has_aux=True)

    def arguments(pick):
        return [x[0 if axis is None else pick] for x, axis in zip(stacks[:4], axes, strict=True)]

    found = jax.tree.leaves(jax.jit(jax.vmap(function, axes))(*arguments(...)))
    for cloud in range(3):
        expected = jax.tree.leaves(jax.jit(function)(*arguments(cloud)))
        assert_equal([x[cloud] for x in found], expected)


@pytest.mark.parametrize("program", traced_cases.FIXED_SHAPES)
def test_every_op_maps_as_a_loop_does(program):
    def function(arrays):
        results = program(*arrays)
        return loss_of(results, jnp), results

    items = [traced_cases.arrays_for(20, seed) for seed in range(2)]
    with_gradients = jax.grad(function, has_aux=True)
    mapped = jax.jit(jax.vmap(with_gradients))([np.stack(x) for x in zip(*items, strict=True)])
    for at, arrays in enumerate(items):
        alone = map(np.asarray, jax.tree.leaves(jax.jit(with_gradients)(arrays)))
        for stack, expected in zip(jax.tree.leaves(mapped), alone, strict=True):
            scale = np.abs(expected[np.isfinite(expected)]).max()
            np.testing.assert_allclose(stack[at], expected, rtol=0, atol=1e-5 * scale)


@pytest.mark.parametrize("program", traced_cases.FIXED_SHAPES)
def test_gradients_need_no_jit(program):
    arrays = [jnp.asarray(x) for x in traced_cases.arrays_for(20)]
    gradients = jax.grad(lambda arrays: loss_of(program(*arrays), jnp))
    for found, expected in zip(gradients(arrays), jax.jit(gradients)(arrays), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def test_results_of_one_size_and_dtype_reach_their_own_buffers(rng):
    found = nf.radius_search(rng.random((30, 3), np.float32), radius=0.4, index_dtype="int32")
    expected, order = found.transpose(return_order=True)
    for x64 in (False, True):
        with jax.enable_x64(x64):
            back, places = jax.jit(lambda x: x.transpose(return_order=True))(found)
        assert_equal([*traced_cases.parts(back), places], [*traced_cases.parts(expected), order])


def test_a_symbolic_shape_is_refused():
    points = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), np.float32)
    with pytest.raises(ValueError, match="knn: shapes must be concrete"):
        jax.export.export(jax.jit(lambda x: nf.knn(x, k=1)))(points)


def test_a_constant_array_takes_a_traced_index():
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    rows = np.array([3, 0, 3])
    assert_equal([jax.jit(lambda i: nf.index_get(table, (i, 1)))(rows)], [table[rows, 1]])


def test_the_gradient_of_a_mapped_search_and_a_second_one(rng):
    def energy(points, search):
        return (search(points) ** 2).sum()

    def squared(points):
        return nf.knn(points, k=3, squared=True).distances

    points = rng.random((2, 9, 3), np.float32)
    slope = jax.grad(lambda x: (jax.grad(energy)(x, jax.vmap(squared)) ** 2).sum())
    leaf = torch.tensor(points, requires_grad=True)
    (first,) = torch.autograd.grad(energy(leaf, squared), leaf, create_graph=True)
    (second,) = torch.autograd.grad(first.square().sum(), leaf)
    np.testing.assert_allclose(
        jax.jit(slope)(points), second, rtol=0, atol=1e-5 * second.max().item()
    )


def test_a_kernel_map_crosses_the_edges_of_an_exported_program():
    pytest.importorskip("flatbuffers")
    points, _, features, filters, _ = map(jnp.asarray, traced_cases.arrays_for(20))
    sites, filters = traced_cases.cells_of(points), filters.reshape(8, 4, 5)

    def halve(sites):
        return nf.strided_map(sites, kernel_size=2, stride=2, shape=(4, 4, 4), capacity=16)

    allowed = [jax.export.DisabledSafetyCheck.custom_call("nearfield_strided_map")]
    stored = jax.export.export(jax.jit(halve), disabled_checks=allowed)(sites).serialize()
    traced = jax.export.deserialize(stored).call(sites)
    found = jax.jit(nf.voxel_conv)(features, filters, traced)
    assert_equal([found], [nf.voxel_conv(features, filters, halve(sites))])
    assert traced.shape == (2, 2, 2)
    with pytest.raises(ValueError, match="strided_map: capacity must be given"):
        jax.jit(lambda x: nf.strided_map(x, kernel_size=2, stride=2))(sites)


def test_a_list_crosses_the_edges_of_transformations():
    points, _, features, filters, _ = map(jnp.asarray, traced_cases.arrays_for(20))

    def convolve(filters, found):
        return nf.continuous_conv(features, filters, points, points, found, extent=0.6)

    plain = nf.radius_search(points, radius=0.3)
    traced = jax.jit(lambda x: nf.radius_search(x, radius=0.3, capacity=len(plain.indices)))(points)
    assert_equal([jax.jit(convolve)(filters, plain)], [convolve(filters, traced)])
    found = jax.grad(lambda x: convolve(x, plain).sum())(filters)
    expected = nf.conv_gradients(
        nf.continuous_conv,
        jnp.ones((20, 5)),
        features,
        filters,
        points,
        points,
        plain,
        extent=0.6,
        wrt=["filters"],
    )
    assert_equal([found], expected.values())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nf.knn(x, x[:, :2], k=1), ValueError, "knn: queries must have shape"),
        (lambda x: nf.knn(x, k=x.argmax()), TypeError, "knn: k must be an integer that is known"),
        (lambda x: nf.radius_search(x, radius=1), ValueError, "search: capacity must be given"),
        (lambda x: nf.voxel_pool(x, 1), ValueError, "voxel_pool: capacity must be given"),
        (lambda x: nf.nonzero(x), ValueError, "nonzero: capacity must be given"),
        (lambda x: nf.index_get(x, x > 0), ValueError, "index_get: index must hold no mask"),
        (
            lambda x: nf.index_set(x, 0, np.array(2**40 + 1), accumulate=True, inplace=False),
            ValueError,
            "index_set: values holds int64 values that JAX would change",
        ),
        (lambda x: nf.index_set(x, 0, 1), ValueError, "index_set: x must be writable.*inplace"),
        (
            jax.grad(lambda x: nf.geometric_features(x, k=4)["planarity"].sum()),
            NotImplementedError,
            "geometric_features: points requires a gradient",
        ),
        (
            jax.grad(
                lambda x: nf.continuous_conv(
                    x, jnp.ones((1, 1, 1, 3, 1)), x, x, nf.knn(x, k=1), extent=x[:, :1]
                ).sum()
            ),
            NotImplementedError,
            "continuous_conv: extent requires a gradient",
        ),
        (
            lambda x: nf.gather(x, x[0].astype(int) + 5),
            Exception,
            "gather: indices must be -1 or name one of 5 rows",
        ),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        jax.block_until_ready(jax.jit(call)(jnp.zeros((5, 3))))
