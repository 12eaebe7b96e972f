"""Indexing under PyTorch, CuPy and JAX: gradients, streams and graphs."""

import numpy as np
import pytest
from toolchain import needs_cuda

import nearfield as nf

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script` is")


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=needs_cuda)])
def on(request):
    return torch.device(request.param)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_gradients_of_first_and_second_order(on, dtype):
    x = torch.randn(3, 4, 2, dtype=dtype, device=on, requires_grad=True)
    rows = torch.tensor([[2, 0], [2, -1]], device=on)
    mask = np.array([True, False, True, True])
    for index in [rows, (rows, slice(None, None, -2), [1, 1]), (..., mask, None, 0), 1]:

        def get(x, index=index):
            return nf.index_get(x, index)

        assert torch.autograd.gradcheck(get, x, check_forward_ad=True, fast_mode=True)
        assert torch.autograd.gradgradcheck(get, x, check_fwd_over_rev=True, fast_mode=True)


def test_the_backward_pass_has_the_same_bits_every_time(on, rng):
    index = np.where(rng.random(110_000) < 0.95, 3, rng.integers(0, 8, 110_000))
    weights = rng.standard_normal((len(index), 4), np.float32)
    exact, table = np.zeros((8, 4)), torch.zeros(8, 4, requires_grad=True)
    np.add.at(exact, index, weights)
    nf.gather(table, torch.from_numpy(index)).backward(torch.from_numpy(weights))
    expected = table.grad.numpy()
    np.testing.assert_allclose(expected, exact, rtol=1e-6)
    x = torch.zeros(8, 4, device=on, requires_grad=True)
    out = nf.index_get(x, torch.from_numpy(index).to(on))
    for _ in range(20):
        (found,) = torch.autograd.grad(out, x, torch.from_numpy(weights).to(on), retain_graph=True)
        np.testing.assert_array_equal(found.cpu().numpy(), expected)


def test_bfloat16(on):
    x = torch.tensor([0.0, -0.0, 1e-40, 2.0], dtype=torch.bfloat16, device=on)
    assert nf.nonzero(x).tolist() == [[2, 3]]
    nf.index_set(x, [0, 1], [1 + 2**-8 + 2**-40, 256])
    nf.index_set(x, [1, 1, 3], torch.ones(3, dtype=torch.bfloat16, device=on), accumulate=True)
    assert nf.index_get(x, [0, 1, 3]).tolist() == [1 + 2**-7, 256, 3]
    nf.index_get(x.requires_grad_(), [0] * 1024).sum().backward()
    assert x.grad.tolist() == [1024, 0, 0, 0]


def test_autograd_notices_writes(on):
    x = torch.ones(3, device=on, requires_grad=True)
    index = torch.tensor([0, 1], device=on)
    total = nf.index_get(x, index).sum()
    nf.index_set(index, 0, 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()
    with pytest.raises(NotImplementedError, match="index_set: x requires a gradient"):
        nf.index_set(x, 0, 2)
    with pytest.raises(NotImplementedError, match="index_set: values requires a gradient"):
        nf.index_set(x.detach(), ..., x)


def test_views_of_torch(on):
    x = torch.arange(24.0, device=on).reshape(2, 3, 4)
    view, index = x.permute(2, 0, 1), torch.tensor([3], device=on).expand(2, 5)
    assert torch.equal(nf.index_get(view, index), view[index])
    assert torch.equal(nf.nonzero(view), view.nonzero().T)
    nf.index_set(view, ([1, 1], 0), torch.tensor([[1, 2, 3], [4, 5, 6]]))
    assert x[0, :, 1].tolist() == [4, 5, 6]
    z = torch.zeros(2, dtype=torch.complex64, device=on)
    nf.index_set(z.conj(), [1], 1j)
    assert z.tolist() == [0, -1j]


@needs_cuda
def test_without_checks_nothing_waits():
    x = torch.zeros(100_000, device="cuda")

    def step():
        found, count = nf.nonzero(x, capacity=3)
        picked = nf.index_get(x, found[0], check=False)
        nf.index_set(x, found[0], -picked, check=False)
        nf.index_set(x, found[0], picked * 3, accumulate=True, check=False)
        return count

    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        count = step()
    x[[5, 40_000, 70_000, 90_000]] = 1
    graph.replay()
    assert (int(count), x[x != 0].tolist()) == (4, [2, 2, 2, 1])


@needs_cuda
def test_a_side_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1000, device="cuda")
        torch.cuda._sleep(100_000_000)
        x[7] = 2
        nf.index_set(x, [8], nf.index_get(x, x > 0))
        assert nf.nonzero(x).tolist() == [[7, 8]]


@needs_cuda
def test_cupy():
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(6.0)
    nf.index_set(x, cupy.array([0, 0]), [7, 8])
    picked = nf.index_get(x, nf.nonzero(x > 4)[0])
    assert (type(picked), picked.tolist()) == (cupy.ndarray, [8, 5])


def test_jax_arrays_are_read_but_not_written():
    jnp = pytest.importorskip("jax.numpy")
    x = jnp.arange(6.0)
    assert nf.index_get(x, [5, 1]).tolist() == [5, 1]
    with pytest.raises(ValueError, match="x must be writable"):
        nf.index_set(x, 0, 1)
