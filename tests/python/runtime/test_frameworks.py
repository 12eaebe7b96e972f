"""PyTorch, CuPy and JAX: kinds of result, streams, allocators and gradients."""

import numpy as np
import pytest
import reference
from checks import assert_close, conv_inputs, scratch_of
from toolchain import needs_cuda

import nearfield as nf

torch = pytest.importorskip("torch")

SLOW_CYCLES = 200_000_000


def step(features, filters, points, capacity=None):
    found = nf.radius_search(points, radius=0.3, sort="index", capacity=capacity)
    return found, nf.continuous_conv(features, filters, points, points, found, extent=0.6)


def step_inputs(rng, channels=(32, 8)):
    inputs = conv_inputs(rng, [], num_points=200, channels=channels)
    return [inputs[name] for name in ("features", "filters", "points")]


def expected_step(features, filters, points):
    lists = reference.radius_search(points, radius=0.3)[:2]
    return reference.continuous_conv(features, filters, points, points, *lists, extent=0.6)


def test_torch_tensors_give_torch_tensors(torch_device, rng):
    arrays = step_inputs(rng)
    with torch.device("meta"):  # the default device plays no part
        found, out = step(*(torch.from_numpy(x).to(torch_device) for x in arrays))
    for result in (out, found.indices, found.splits, found.distances, found.query_indices()):
        assert (type(result), result.device) == (torch.Tensor, torch_device)
    assert_close(out.cpu().numpy(), expected_step(*arrays))


@pytest.mark.parametrize("channels", [(32, 8), (16, 8), (32, 3)])
def test_torch_views(torch_device, rng, channels):
    arrays = step_inputs(rng, channels)
    features, filters, points = (torch.from_numpy(x).to(torch_device) for x in arrays)
    shifted = torch.cat([features.new_zeros(1), features.flatten()])[1:].view(features.shape)
    negated = torch.complex(filters, -filters).conj().imag
    assert negated.is_neg()
    _, out = step(shifted, negated, points.T.contiguous().T)
    assert_close(out.cpu().numpy(), expected_step(*arrays))


def test_empty_torch_tensors(torch_device):
    empty = torch.zeros(0, 3, device=torch_device)
    found, out = step(empty, empty.new_ones(2, 2, 2, 3, 4), empty)
    assert (found.splits.tolist(), out.shape, out.device) == ([0], (0, 4), torch_device)
    assert torch.from_dlpack(nf.from_dlpack(empty)).device == torch_device


def test_bfloat16_and_autocast_never_narrow_coordinates(torch_device, rng):
    features, filters, points = (torch.from_numpy(x).to(torch_device) for x in step_inputs(rng))
    with torch.autocast(torch_device.type, torch.bfloat16):
        found, out = step(features.bfloat16(), filters, points)
    assert (found.distances.dtype, out.dtype) == (torch.float32, torch.bfloat16)
    assert torch.equal(out, step(features.bfloat16().float(), filters, points)[1].bfloat16())


def test_torch_spellings_of_options(torch_device):
    points, radius = torch.zeros(2, 3, device=torch_device), torch.tensor(1.0)
    found = nf.radius_search(points, radius=radius, index_dtype=torch.int32, point_splits=[0, 1, 2])
    assert (found.indices.dtype, found.indices.tolist()) == (torch.int32, [0, 1])


@pytest.mark.parametrize("name", ["extent", "offset"])
def test_a_gradient_is_never_dropped_silently(rng, name):
    inputs = conv_inputs(rng, [2]) | {"extent": np.ones((1, 1)), "offset": np.zeros(3)}
    inputs |= {"inp_importance": np.ones(40), "neighbors_importance": np.ones(2)}
    inputs = {key: torch.from_numpy(value) for key, value in inputs.items()}
    inputs["neighbors"] = nf.Neighbors(inputs.pop("indices"), inputs.pop("splits"))
    inputs[name] = torch.nn.Parameter(inputs[name])
    with pytest.raises(NotImplementedError, match=f"continuous_conv: {name} requires a gradient"):
        nf.continuous_conv(**inputs)
    with torch.no_grad():
        assert not nf.continuous_conv(**inputs).requires_grad


def test_a_gradient_that_cannot_be_carried_is_an_error():
    points = torch.zeros(2, 3, requires_grad=True)
    with pytest.raises(BufferError, match="requires a gradient"):
        nf.asarray(points)
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(NotImplementedError, match="points requires"):
        nf.radius_search(forward.make_dual(torch.zeros(2, 3), torch.ones(2, 3)), radius=1)


def test_tensors_without_plain_memory_name_the_argument():
    with pytest.raises(ValueError, match=r"radius_search: points: .*'meta'"):
        nf.radius_search(torch.zeros(2, 3, device="meta"), radius=1)
    with pytest.raises(TypeError, match=r"radius_search: points .*sparse"):
        nf.radius_search(torch.zeros(2, 3).to_sparse(), radius=1)


def test_running_out_of_torch_memory_is_a_memory_error(torch_device):
    points = torch.zeros(2, 3, device=torch_device)
    with pytest.raises(MemoryError, match="radius_search: cannot allocate"):
        nf.radius_search(points, radius=1, capacity=2**45)
    assert nf.radius_search(points, radius=1).counts.tolist() == [2, 2]


@needs_cuda
def test_pinned_memory_is_on_the_cpu():
    assert nf.radius_search(torch.zeros(2, 3).pin_memory(), radius=1).counts.tolist() == [2, 2]


@needs_cuda
@pytest.mark.parametrize("side_stream", [False, True])
@pytest.mark.parametrize("through", ["torch", "nearfield", "cupy"])
def test_work_follows_a_slow_producer(rng, side_stream, through):
    arrays = step_inputs(rng)
    final = [torch.from_numpy(x).cuda() for x in arrays]
    late = [torch.zeros_like(x) for x in final]
    convert = (lambda x: x) if through == "torch" else pytest.importorskip(through).from_dlpack
    step(*map(convert, final), capacity=9000)  # loading kernels would wait for the device
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        torch.cuda._sleep(SLOW_CYCLES)
        for target, source in zip(late, final, strict=True):
            target.copy_(source)
        _, out = step(*map(convert, late), capacity=9000)
        assert_close(torch.from_dlpack(out).cpu().numpy(), expected_step(*arrays))


@needs_cuda
@pytest.mark.parametrize("channels", [(32, 8), (32, 3)])
def test_a_step_with_capacity_replays_in_a_cuda_graph(rng, channels):
    inputs = [torch.from_numpy(x).cuda() for x in step_inputs(rng, channels)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        _, out = step(*inputs, capacity=9000)
    inputs[2].uniform_()
    graph.replay()
    assert torch.equal(out, step(*inputs, capacity=9000)[1])


@needs_cuda
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("outlier", [0.5, 2e4])
def test_scratch_comes_from_torch_and_stays_within_its_limits(outlier, dtype):
    size = 400_000
    points = torch.rand(size, 3, device="cuda", dtype=getattr(torch, dtype))
    points[7] = outlier
    for radius in (torch.full((size,), 0.02, device="cuda"), 0.02):
        found, used = scratch_of(lambda r=radius: nf.radius_search(points, radius=r))
        assert 16 * size < used <= 100 * size

    features = torch.rand(size, 32, device="cuda")
    for out_channels in (3, 64):
        arrays = features, features.new_ones(4, 4, 4, 32, out_channels), points, points, found
        _, used = scratch_of(lambda a=arrays: nf.continuous_conv(*a, extent=0.04))
        assert 0 < used <= 64e6 + 32 * len(found.indices) + features.nbytes


@needs_cuda
def test_cupy_arrays_use_its_stream_and_pool(rng):
    cupy = pytest.importorskip("cupy")
    arrays = step_inputs(rng)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        final = [cupy.asarray(x[::-1].copy())[::-1] for x in arrays]
        step(*final, capacity=9000)
        before = cupy.get_default_memory_pool().used_bytes()
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(SLOW_CYCLES)
        _, out = step(2 * final[0], *final[1:], capacity=9000)
        assert isinstance(out, cupy.ndarray)
        assert cupy.get_default_memory_pool().used_bytes() >= before + out.nbytes
        assert_close(out.get(), 2 * expected_step(*arrays))
        assert nf.radius_search(cupy.zeros((0, 3)), radius=1).splits.tolist() == [0]


def test_jax_arrays_give_jax_arrays(rng, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    arrays = step_inputs(rng)
    found, out = step(*map(jnp.asarray, arrays))
    assert isinstance(out, jnp.ndarray)
    assert isinstance(found.indices, jnp.ndarray)
    assert_close(np.asarray(out), expected_step(*arrays))
