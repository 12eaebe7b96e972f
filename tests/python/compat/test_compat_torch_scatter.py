import itertools
import math

import pytest
import torch
from toolchain import needs_cuda, run_python

from nearfield.compat import torch_scatter as ts

REDUCTIONS = ["sum", "mean", "min", "max"]
SHAPE = 2, 6, 3


def looped(src, index, dim, size, reduce, rounding="floor"):
    """The values and the places of extremes, one group at a time."""
    index = ts.utils.broadcast(index, src, dim).movedim(dim, -1)
    lines = src.movedim(dim, -1)
    values = lines.new_full((*lines.shape[:-1], size), int(reduce == "mul"))
    places = index.new_full(values.shape, lines.shape[-1])
    for *line, group in itertools.product(*map(range, values.shape)):
        (members,) = (index[*line] == group).nonzero().T
        if len(members) and reduce in ("min", "max"):
            places[*line, group] = members[getattr(torch, f"arg{reduce}")(lines[*line][members])]
            values[*line, group] = lines[*line, places[*line, group]]
        elif len(members):
            total = lines[*line][members].prod() if reduce == "mul" else lines[*line][members].sum()
            mode = None if src.is_floating_point() else rounding
            values[*line, group] = (
                total.div(len(members), rounding_mode=mode) if reduce == "mean" else total
            )
    return values.movedim(-1, dim), places.movedim(-1, dim)


def check(found, expected, src):
    for one, other in zip(found if isinstance(found, tuple) else [found], expected, strict=False):
        torch.testing.assert_close(one, other)
        assert one.is_contiguous()
        if other.requires_grad:
            weights = torch.rand_like(other)
            torch.testing.assert_close(
                *(torch.autograd.grad(x, src, weights) for x in (one, other))
            )


@pytest.fixture(params=[torch.float64, torch.int64, torch.int16])
def src(request, torch_device):
    torch.manual_seed(0)
    values = torch.randint(-3, 4, SHAPE).to(torch_device, request.param)
    return values.requires_grad_(values.is_floating_point())


@pytest.mark.parametrize("reduce", [*REDUCTIONS, "mul"])
@pytest.mark.parametrize(
    ("dim", "shape"),
    [
        (0, [2]),
        (1, [6]),
        (-1, [3]),
        (1, [2, 6]),
        (0, [2, 6]),
        (1, [1, 6, 3]),
        (0, SHAPE),
        (1, SHAPE),
        (2, SHAPE),
        (2, [2, 6]),
    ],
)
def test_scatter_along_any_axis(src, reduce, dim, shape):
    index = torch.randint(4, shape).to(src.device)
    function = getattr(ts, f"scatter_{reduce}")
    check(function(src, index, dim, dim_size=5), looped(src, index, dim, 5, reduce), src)
    expected = looped(src, index, dim, int(index.max()) + 1, reduce)
    check(ts.scatter(src, ts.utils.broadcast(index, src, dim), dim, reduce=reduce), expected, src)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("pointers", [[0, 1, 1, 2], [[1, 4, 4, 5]], [[0, 2, 6, 6], [1, 1, 3, 4]]])
def test_segments_and_gathers(src, reduce, pointers):
    indptr = torch.tensor(pointers, device=src.device)
    dim = indptr.ndim - 1
    index = (torch.arange(SHAPE[dim], device=src.device)[:, None] >= indptr[..., None, :]).sum(
        -1
    ) - 1
    csr, coo = (getattr(ts, f"segment_{reduce}_{form}") for form in ("csr", "coo"))
    check(csr(src, indptr), looped(src, index, dim, 3, reduce, "trunc"), src)
    check(
        ts.segment_csr(src, indptr, reduce=reduce), looped(src, index, dim, 3, reduce, "trunc"), src
    )
    check(coo(src, index + 1, dim_size=5), looped(src, index + 1, dim, 5, reduce, "trunc"), src)

    groups = ts.segment_csr(src, indptr)
    spread = ts.utils.broadcast(index, src, dim)
    expected = groups.gather(dim, spread.clamp(0, 2))
    assert torch.equal(ts.gather_coo(groups, index.clamp(0, 2)), expected)
    expected = expected.where((spread >= 0) & (spread < 3), 0)
    assert torch.equal(ts.gather_csr(groups, indptr), expected.narrow(dim, 0, int(indptr.max())))


def test_out_takes_part(torch_device):
    src, index, indptr = (
        torch.tensor(x, device=torch_device) for x in ([1.0, 5, 2, 9], [0, 0, 2, 2], [0, 2, 2, 4])
    )
    for reduce, expected in {
        "sum": [11, 5, 16],
        "mean": [5.5, 5, 8],
        "min": [1, 5, 2],
        "max": [5, 5, 9],
    }.items():
        for function in (ts.scatter, ts.segment_coo):
            out = src.new_full([3], 5)
            assert function(src, index, out=out, reduce=reduce) is out
            assert out.tolist() == expected
    assert ts.scatter_mul(src, index, out=src.new_full([3], 2)).tolist() == [10, 2, 36]
    assert ts.scatter_max(src, index, out=src.new_full([3], 5))[1].tolist() == [4, 4, 3]
    assert ts.segment_csr(src, indptr, src.new_full([3], 5)).tolist() == [6, 0, 11]
    assert ts.gather_csr(src[:3], indptr, src.new_full([5], 7)).tolist() == [1, 1, 2, 2, 7]
    found = ts.scatter_logsumexp(src, index, out=src.new_full([3], 5))
    torch.testing.assert_close(
        found, src.new_tensor([[1, 5, 5], [5, -99, -99], [2, 9, 5]]).logsumexp(1)
    )


@pytest.mark.parametrize("reduce", [*REDUCTIONS, "mul"])
def test_gradients_reach_src_and_out(reduce):
    torch.manual_seed(0)
    leaves = [torch.randn(x, 2, dtype=torch.float64, requires_grad=True) for x in (5, 3)]
    index = torch.tensor([2, 0, 0, 2, 0])
    assert torch.autograd.gradcheck(
        lambda x, out: ts.scatter(x, index, 0, out.clone(), reduce=reduce).mul_(2), leaves
    )


def test_special_values(torch_device):
    src = torch.tensor([math.nan, 1, -math.inf, math.nan], device=torch_device)
    values, places = ts.scatter_max(src, torch.tensor([0, 0, 1, 2], device=torch_device))
    assert (values.tolist(), places.tolist()) == ([1, -math.inf, 0], [1, 2, 4])
    ones = torch.ones(5001, dtype=torch.float16, device=torch_device)
    assert ts.scatter_mean(ones, torch.zeros_like(ones, dtype=torch.int64)).tolist() == [1]


def test_no_elements(torch_device):
    src, index = (
        torch.ones(0, 2, device=torch_device),
        torch.ones(0, dtype=torch.int64, device=torch_device),
    )
    for reduce in [*REDUCTIONS, "mul"]:
        assert ts.scatter(src, index, 0, reduce=reduce).shape == (0, 2)
        assert ts.scatter(src, index, 0, dim_size=1, reduce=reduce).tolist() == [[0, 0]]
    for function in (ts.segment_coo, ts.segment_csr, ts.gather_coo, ts.gather_csr):
        assert function(src, index).shape == (0, 2)


@pytest.mark.parametrize("eps", [1e-12, 0.5])
def test_composites(torch_device, eps):
    torch.manual_seed(0)
    src = torch.randn(SHAPE, dtype=torch.float64).to(torch_device).requires_grad_()
    index = torch.tensor([0, 0, 2, 2, 2, 0], device=torch_device)

    def total(x, reduce="sum"):
        return looped(x, index, 1, 3, reduce)[0]

    def sums():
        return total((src - total(src, "max")[:, index]).exp())

    check(ts.scatter_softmax(src, index, 1), [src.exp() / total(src.exp())[:, index]], src)
    logs = src - ((sums() + eps).log() + total(src, "max"))[:, index]
    check(ts.scatter_log_softmax(src, index, 1, eps), [logs], src)
    has_rows = index.bincount()[:, None] > 0
    logs = ((sums() + eps).log() + total(src, "max")).where(has_rows, 0)
    check(ts.scatter_logsumexp(src, index, 1, eps=eps), [logs], src)
    for unbiased in (False, True):
        squares = total((src - total(src, "mean")[:, index]) ** 2)
        check(
            ts.scatter_std(src, index, 1, unbiased=unbiased),
            [(squares / (3 - unbiased + 1e-6)).sqrt()],
            src,
        )


X, I = torch.ones(2, 3), torch.tensor([0, 2, 1])  # noqa: E741


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: ts.scatter(X, I, reduce="median"), ValueError),
        (lambda: ts.segment_csr(X, I, reduce="mul"), ValueError),
        (lambda: ts.scatter_softmax(X.long(), I), ValueError),
        (lambda: ts.scatter_logsumexp(X.long(), I), ValueError),
        (lambda: ts.scatter(X, I, dim_size=2), RuntimeError),
        (lambda: ts.scatter(X, I - 1), RuntimeError),
        (lambda: ts.scatter(X, torch.stack([I, 0 * I]), dim_size=2), RuntimeError),
        (lambda: ts.scatter(X, I, 0), RuntimeError),
        (lambda: ts.scatter(X, I, 2), RuntimeError),
        (lambda: ts.scatter(X, I.float()), RuntimeError),
        (lambda: ts.scatter(X, I, out=torch.ones(1, 3)), RuntimeError),
        (lambda: ts.segment_coo(X, I[None]), RuntimeError),
        (lambda: ts.segment_csr(X, torch.tensor([[0, 4], [1, 2]])), RuntimeError),
        (lambda: ts.gather_coo(X, I), RuntimeError),
    ],
)
def test_bad_input_raises_the_originals_type(call, error):
    with pytest.raises(error):
        call()


def layers(x, index, indptr):
    pooled, places = ts.scatter_max(x, index, 0, dim_size=4)
    return (
        ts.segment_csr(x * ts.scatter_softmax(x, index, 0, 4), indptr, reduce="mean"),
        pooled,
        places,
    )


@pytest.fixture
def inputs(torch_device):
    torch.manual_seed(0)
    return [
        x.to(torch_device)
        for x in (torch.rand(9, 2), torch.randint(4, (9,)), torch.tensor([0, 4, 9]))
    ]


def test_it_compiles_and_scripts(inputs):
    compiled = torch.compile(layers, backend="aot_eager", fullgraph=True)
    for function in [
        compiled,
        *([torch.jit.script(layers)] if hasattr(torch.jit, "script") else []),
    ]:
        torch.testing.assert_close(function(*inputs), layers(*inputs))


@needs_cuda
def test_it_runs_in_a_cuda_graph():
    x, index = torch.rand(9, 2).cuda(), torch.randint(4, (9,)).cuda()
    indptr, graph = torch.tensor([0, 4, 9]).cuda(), torch.cuda.CUDAGraph()
    layers(x, index, indptr)
    with torch.cuda.graph(graph):
        found = layers(x, index, indptr)
    x.normal_()
    index.random_(4)
    graph.replay()
    torch.testing.assert_close(found, layers(x, index, indptr))


def test_pyg_uses_it():
    code = """
        import torch, nearfield.compat
        nearfield.compat.install("torch_scatter")
        import torch_scatter, torch_scatter.composite.softmax
        from torch_scatter.scatter import scatter_sum
        from torch_scatter.utils import broadcast
        from torch_geometric import typing, utils
        assert typing.WITH_TORCH_SCATTER and callable(torch_scatter.scatter)
        x, index = torch.tensor([1.0, 5, 2]), torch.tensor([0, 0, 2])
        print(torch_scatter.__version__, utils._scatter.scatter_argmax(x, index).tolist())
        print(utils.segment(x, torch.tensor([0, 2, 2, 3]), "max").tolist())
    """
    assert run_python(code).splitlines() == ["2.1.2 [1, 3, 2]", "[5.0, 0.0, 2.0]"]
