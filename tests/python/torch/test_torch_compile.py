"""The registered ops, `torch.compile` and `torch.export`."""

import io
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import search_reference
import torch
import traced_cases
from hypothesis import given, reject
from hypothesis import strategies as st
from index_cases import arrays, indices
from toolchain import WHOLE_GRAPHS, needs_whole_graphs, run
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils.flop_counter import FlopCounterMode

import nearfield as nf
from nearfield import torch as nft
from nearfield._runtime.op import OPS
from nearfield.torch._tracer import TRACER

SCHEMAS = Path(__file__).with_name("torch_schemas.txt").read_text().splitlines()


@pytest.fixture(autouse=True)
def fresh_compiler():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(before)
    torch.compiler.reset()


def leaves(size, device="cpu"):
    arrays = traced_cases.arrays_for(size)
    return [torch.tensor(x, device=device, requires_grad=True) for x in arrays]


def with_gradients(function, inputs, parameters=()):
    results = function(*inputs)
    total = sum(x.nan_to_num(posinf=0).square().sum() for x in results if x.is_floating_point())
    return results, torch.autograd.grad(total, [*inputs, *parameters], materialize_grads=True)


def assert_same(found, expected):
    """Results have the same bits. A compiler may add up the parts of a gradient in any order."""
    torch.testing.assert_close(found[0], expected[0], rtol=0, atol=0)
    for gradient, wanted in zip(found[1], expected[1], strict=True):
        torch.testing.assert_close(gradient, wanted, rtol=0, atol=1e-5 * wanted.abs().max().item())


class Program(torch.nn.Module):
    def __init__(self, *functions):
        super().__init__()
        self.functions = functions

    def forward(self, points, queries, features, filters, box):
        return [x for f in self.functions for x in f(points, queries, features, filters, box)]


class Network(torch.nn.Module):
    """All four layers."""

    def __init__(self):
        super().__init__()
        self.down, self.up = nft.ContinuousConv(4, 3, 2), nft.ContinuousConvTranspose(3, 4, 3)
        self.fine, self.back = nft.SparseConv(4, 2, 3), nft.SparseConvTranspose(2, 3, 3)

    def forward(self, points, queries, features):
        near = nft.Neighborhood(points, queries, extent=0.7)
        hidden = self.up(self.down(features, near).relu(), near)
        voxels = nft.VoxelNeighborhood(points, kernel_size=3, voxel_size=0.25)
        return [self.back(self.fine(hidden, voxels), voxels)]


def test_the_schemas_stay_as_exported_programs_store_them():
    """An op may gain slots with a default at its end."""
    for stored in SCHEMAS:
        name = stored.removeprefix("nearfield::").partition("(")[0]
        schema = str(getattr(torch.ops.nearfield, name).default._schema)
        assert re.sub(r"(, \S+ \w+=None)+\) ->", ") ->", schema) == stored


@pytest.fixture(scope="module")
def recorded_calls():
    """The arguments of the first call of each op, forward or backward."""
    calls, bind = {}, TRACER.bind

    def record(op, flat):
        calls.setdefault(op.name, flat)
        return bind(op, flat)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TRACER, "bind", record)
        make_fx(lambda inputs: with_gradients(Program(*traced_cases.ALL), inputs))(leaves(20))
    return calls


@pytest.mark.parametrize("name", [line[len("nearfield::") : line.index("(")] for line in SCHEMAS])
def test_opcheck(recorded_calls, torch_device, name):
    op = OPS[name]
    is_last_derivative = "out_gradient" in op.parameters

    def leaf(slot, x):
        if not isinstance(x, torch.Tensor):
            return x
        smooth = slot.name in op.differentiable and not is_last_derivative
        return x.detach().to(torch_device).requires_grad_(smooth)

    arguments = tuple(map(leaf, op.slots, recorded_calls[name]))
    outcomes = torch.library.opcheck(getattr(torch.ops.nearfield, name).default, arguments)
    assert set(outcomes.values()) == {"SUCCESS"}


@pytest.mark.slow
def test_gradient_rules_never_mix_devices():
    """Fake tensors refuse to mix them as a GPU does. Only a box may stay on the CPU."""
    with FakeTensorMode(shape_env=ShapeEnv()):
        for program in traced_cases.ALL:
            shapes = [x.shape for x in traced_cases.arrays_for(20)]
            inputs = [torch.empty(shape, device="meta", requires_grad=True) for shape in shapes]
            if program is traced_cases.periodic:
                inputs[-1] = torch.empty(3, 3, requires_grad=True)
            results, gradients = with_gradients(program, inputs)
            assert {x.device.type for x in results} == {"meta"}
            assert [x.device for x in gradients] == [x.device for x in inputs]


def test_a_mode_that_does_not_trace_leaves_a_call_plain():
    with FlopCounterMode(display=False):
        assert nf.gather(torch.arange(3), nf.asarray([2, 0])).tolist() == [2, 0]


@pytest.mark.parametrize("program", traced_cases.ALL)
@needs_whole_graphs
def test_one_graph_serves_all_sizes(torch_device, program):
    backend = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(program, fullgraph=True, dynamic=True, backend=backend)
    counts = []  # PyTorch traces again at once when it has to fix the value of a float.
    for size in (40, 70):
        inputs = leaves(size, torch_device)
        assert_same(with_gradients(compiled, inputs), with_gradients(program, inputs))
        counts.append(backend.frame_count)
    assert counts[0] == counts[1]


def test_the_layers_compile(torch_device):
    network = Network().to(torch_device)
    compiled = torch.compile(network, fullgraph=WHOLE_GRAPHS, dynamic=True, backend="aot_eager")
    for size in (40, 70):
        arguments = leaves(size, torch_device)[:3], list(network.parameters())
        assert_same(with_gradients(compiled, *arguments), with_gradients(network, *arguments))


@pytest.mark.slow
def test_inductor_in_a_process_that_has_made_no_call(tmp_path):
    code = """
import torch, nearfield as nf
whole = torch.__version__ >= "2.9"
def step(points, filters):
    found = nf.radius_search(points, radius=0.3)
    out = nf.continuous_conv(points, filters, points, points, found, extent=0.6)
    return nf.knn(points, k=3), out
compiled, filters = torch.compile(step, fullgraph=whole, dynamic=True), torch.rand(2, 2, 2, 3, 4)
for size in (40, 70):
    points = torch.rand(size, 3)
    (found, out), (plain, expected) = compiled(points, filters), step(points, filters)
    print(torch.equal(found.indices, plain.indices), torch.equal(out, expected))
"""
    # Trying each instruction set would take Inductor far longer than the graph does.
    settings = {"CACHE_DIR": str(tmp_path), "COMPILE_THREADS": "1", "VEC_ISA_OK": "1"}
    environment = os.environ | {f"TORCHINDUCTOR_{name}": x for name, x in settings.items()}
    assert run(sys.executable, "-c", code, env=environment).split() == ["True"] * 4


def test_a_version_that_is_too_old_is_named():
    code = """
import torch, nearfield as nf
torch.__version__ = type(torch.__version__)("2.3.1")
try:
    nf.knn(torch.rand(5, 3), k=2)
except ImportError as error:
    print(error)
"""
    assert "needs PyTorch 2.4 or later, and this is 2.3.1" in run(sys.executable, "-c", code)


def test_knn_itself_compiles():
    compiled = torch.compile(nf.knn, fullgraph=WHOLE_GRAPHS, dynamic=True, backend="eager")
    for size in (40, 70):
        points = traced_cases.arrays_for(size)[0]
        found = compiled(torch.tensor(points), k=5, index_dtype=torch.int32)
        nearest, distances = search_reference.knn(points, k=5)
        np.testing.assert_array_equal(found.indices, nearest.astype(np.int32), strict=True)
        np.testing.assert_array_equal(found.distances, distances, strict=True)


def test_objects_cross_the_edges_of_a_graph():
    points, queries, features, filters, _ = leaves(30)
    index, layer = nf.SpatialIndex(points), nft.ContinuousConvTranspose(4, 2, 2)
    near = nft.Neighborhood(points, extent=0.5)

    def program(found, extent):
        inside = nf.SpatialIndex(queries).knn(points, k=2)
        out = layer(features, near) + layer(features, nft.Neighborhood(points, extent=extent))
        own = nf.Neighbors(found.indices, found.splits)
        return [index.knn(queries, k=2).distances, inside.distances, out], own

    arguments = nf.radius_search(points, radius=0.2), torch.tensor(0.4)
    found, own = torch.compile(program, fullgraph=WHOLE_GRAPHS, backend="eager")(*arguments)
    torch.testing.assert_close(found, program(*arguments)[0], rtol=0, atol=0)
    with pytest.raises(IndexError, match="neighbors must hold indices below 29"):
        nf.continuous_conv(features[1:], filters, points[1:], points, own, extent=1)


@pytest.mark.slow
@needs_whole_graphs
def test_graph_breaks_without_fullgraph_change_nothing():
    compiled, inputs = torch.compile(traced_cases.unknown_sizes, backend="eager"), leaves(30)
    assert_same(
        with_gradients(compiled, inputs), with_gradients(traced_cases.unknown_sizes, inputs)
    )


def reloaded(exported):
    file = io.BytesIO()
    torch.export.save(exported, file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()


@needs_whole_graphs
def test_an_exported_program_is_saved_and_takes_other_sizes():
    program, rows = Program(*traced_cases.ALL), {0: torch.export.Dim.DYNAMIC}
    exported = torch.export.export(
        program, tuple(leaves(40)), dynamic_shapes=(rows, rows, rows, None, None)
    )
    inputs = leaves(70)
    assert_same(with_gradients(reloaded(exported), inputs), with_gradients(program, inputs))


@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.slow)])
@needs_whole_graphs
def test_the_layers_export(strict):
    network, rows = Network(), {0: torch.export.Dim.DYNAMIC}
    exported = torch.export.export(
        network, tuple(leaves(40)[:3]), dynamic_shapes=(rows,) * 3, strict=strict
    )
    inputs = leaves(70)[:3]
    torch.testing.assert_close(reloaded(exported)(*inputs), network(*inputs), rtol=0, atol=0)


@needs_whole_graphs
def test_lists_and_neighbourhoods_are_inputs_and_outputs_of_an_export():
    class Step(nft.ContinuousConv):
        def forward(self, features, near):
            return super().forward(features, near), near.neighbors.transpose()

    def inputs(seed):
        points, _, features, *_ = map(torch.tensor, traced_cases.arrays_for(30, seed))
        return features, nft.Neighborhood(points, extent=0.5, capacity=300)

    step = Step(4, 2, 2)
    out, found = torch.export.export(step, inputs(0), strict=False).module()(*inputs(1))
    expected, plain = step(*inputs(1))
    assert torch.equal(out, expected)
    torch.testing.assert_close(traced_cases.parts(found), traced_cases.parts(plain))


@given(x=arrays(["f4"]), data=st.data())
def test_the_traced_shape_of_an_index_is_numpys(x, data):
    shape, index = x.shape, data.draw(indices(x.shape))
    try:
        expected = x[index].shape
    except IndexError:
        reject()
    with FakeTensorMode(shape_env=ShapeEnv()):
        found = nf.index_get(torch.zeros(shape), index).shape
    known = [x if isinstance(x, int) else y for x, y in zip(found, expected, strict=True)]
    assert tuple(known) == expected


@pytest.mark.skipif(torch.__version__ < "2.8", reason="`sym_max` keeps the example's choice")
def test_an_exported_slice_has_its_length_at_every_size():
    def parts(n):
        return [slice(-n, -1), slice(1, n, 2), slice(n, None, -3)]

    class Lengths(torch.nn.Module):
        def forward(self, x, y):
            return [x.new_zeros(nf.index_get(x, part).shape) for part in parts(y.shape[0])]

    sizes = [{0: torch.export.Dim(name, min=2)} for name in "mn"]
    inputs = torch.ones(40), torch.ones(9)
    program = torch.export.export(Lengths(), inputs, dynamic_shapes=sizes, strict=False).module()
    for m, n in [(40, 9), (30, 17), (9, 40), (6, 6)]:
        found = program(torch.ones(m), torch.ones(n))
        assert [len(x) for x in found] == [len(range(m)[part]) for part in parts(n)]


def convolve(x, **changes):
    arguments = {"features": x, "filters": x.new_ones(2, 2, 2, 3, 1), "extent": 1} | changes
    return nf.continuous_conv(points=x, out_points=x, neighbors=nf.knn(x, k=2), **arguments)


BAD_CALLS = [
    (lambda x: nf.knn(x, x[:, :2], k=1), ValueError, r"knn: queries must have shape \(num_q"),
    (lambda x: nf.knn(x, k=0), ValueError, "knn: k must be at least 1"),
    (lambda x: nf.knn(x, k=1.5), TypeError, "knn: k must be an integer"),
    (lambda x: nf.knn(x.long(), k=1), TypeError, "knn: points must have a floating-point dtype"),
    (lambda x: nf.radius_search(x, radius=1, metric="l3"), ValueError, "search: metric must be"),
    (lambda x: nf.ball_query(x, radius="1", nsample=2), TypeError, "ball_query: radius must be"),
    (lambda x: nf.gather(x, x), TypeError, "gather: indices must be int32 or int64"),
    (lambda x: nf.index_set(x, (0, 0, 0), 1), IndexError, "index_set: too many indices"),
    (lambda x: convolve(x, features=x[:, :2]), ValueError, "continuous_conv: filters must have"),
    (
        lambda x: nf.pair_vectors(x, x[1:], nf.radius_search(x, radius=1)),
        ValueError,
        "pair_vectors: neighbors must have a row for each",
    ),
    (
        lambda x: convolve(x, extent=x[:, :1].clone().requires_grad_()),
        NotImplementedError,
        "continuous_conv: extent requires a gradient",
    ),
    (
        lambda x: nf.index_set(x, 0, x[0].clone().requires_grad_()),
        NotImplementedError,
        "index_set: values requires a gradient",
    ),
    (lambda x: nf.voxelize(x, [1, 2]), ValueError, "voxelize: voxel_size must be one number or"),
    (lambda x: nf.voxel_pool(x, 1, reduce="sum"), ValueError, "voxel_pool: reduce must be"),
    (lambda x: nf.ragged_sum(x, x[0]), TypeError, "ragged_sum: splits must be int32 or int64"),
    (lambda x: nf.box_iou(x, x), ValueError, "box_iou: a must have 5 or 7 numbers"),
    (lambda x: nf.roi_pool(x, x[1:], x.new_ones(2, 7), 2), ValueError, "roi_pool: features must"),
    (lambda x: nf.devoxelize(x, x), ValueError, "devoxelize: grid must have shape"),
    (lambda x: nf.geometric_features(x), ValueError, "radius or k must be given"),
    (
        lambda x: nf.geometric_features(x.requires_grad_(), k=4),
        NotImplementedError,
        "geometric_features: points requires a gradient",
    ),
    (
        lambda x: nf.Neighbors(x[0].long(), x[1].long()).transpose(),
        ValueError,
        "transpose: num_points must be given",
    ),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS)
def test_bad_input_is_named_before_any_data_exists(call, error, message):
    with FakeTensorMode(shape_env=ShapeEnv()), pytest.raises(error, match=message):
        call(torch.zeros(5, 3))


@needs_whole_graphs
def test_bad_input_is_named_by_the_compiler_and_by_what_it_made():
    def compiled(function):
        return torch.compile(function, fullgraph=True, dynamic=True, backend="eager")

    points = torch.zeros(5, 3)
    for call, _, message in BAD_CALLS[:3]:
        with pytest.raises(Exception, match=message):
            compiled(call)(points)
    with pytest.raises(IndexError, match="gather: indices must be -1 or name one of 5 rows"):
        compiled(lambda x, picks: nf.gather(x, picks))(points, torch.tensor([1, 5]))
