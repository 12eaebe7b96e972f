"""Pooling, against loops over a map's pairs."""

import numpy as np
import pytest
import torch
from checks import assert_close
from dense_reference import distinct_sites, pairs_of

import nearfield as nf
from nearfield._runtime.op import OPS


def maps_on(device, rng):
    sites = device.put(distinct_sites(rng, 90, (5, 6, 7)))
    down = nf.strided_map(sites, kernel_size=3, stride=2, shape=(5, 6, 7))
    return nf.submanifold_map(sites), down, down.inverse()


@pytest.mark.parametrize(("reduce", "ties"), [("max", "first"), ("max", "all"), ("mean", "first")])
@pytest.mark.parametrize(("channels", "dtype"), [(3, np.float16), (70, np.float32)])
def test_results_and_gradients(any_device, rng, reduce, ties, channels, dtype):
    for kernel_map in maps_on(any_device, rng):
        features = rng.integers(-4, 2, (kernel_map.num_inputs, channels)).astype(dtype)
        gradient = rng.integers(1, 9, (kernel_map.num_outputs, channels)).astype(dtype)
        expected, pulled = np.zeros(gradient.shape), np.zeros(features.shape)
        pairs = sorted(pairs_of(any_device, kernel_map))
        for output in {o for _, o, _ in pairs}:
            rows = [i for _, o, i in pairs if o == output]
            window = features[rows].astype(np.float64)
            expected[output] = getattr(window, reduce)(0)
            first = np.arange(len(rows))[:, None] == window.argmax(0)
            winners = first if ties == "first" else window == expected[output]
            pulled[rows] += gradient[output] * (
                winners if reduce == "max" else np.float64(1 / len(rows))
            )

        options = {"reduce": reduce, "ties": ties}
        out = nf.kernel_pool(any_device.put(features), kernel_map, **options)
        arrays = any_device.put_all({"out_gradient": gradient, "features": features, "out": out})
        found = OPS["kernel_pool_backward"].dispatch(**arrays, **options, **kernel_map._arguments())

        assert_close(any_device.get(out), expected, np.finfo(dtype).eps)
        assert_close(any_device.get(found), pulled, 4 * np.finfo(dtype).eps)


def test_a_nan_is_the_largest_and_takes_the_gradient(torch_device):
    sites = torch.tensor([[0, x] for x in range(6)], dtype=torch.int32, device=torch_device)
    values = [1, torch.nan, torch.nan, torch.inf, -torch.inf, -torch.inf]
    features = torch.tensor(values, device=torch_device)[:, None].requires_grad_()
    out = nf.kernel_pool(features, nf.strided_map(sites, kernel_size=2, stride=2))
    out.backward(torch.ones_like(out))
    np.testing.assert_equal(out.flatten().tolist(), [np.nan, np.nan, -np.inf])
    assert features.grad.flatten().tolist() == [0, 1, 1, 0, 1, 0]


@pytest.mark.parametrize("reduce", ["max", "mean"])
def test_a_first_derivative_but_no_second(torch_device, rng, reduce):
    sites = torch.tensor(distinct_sites(rng, 20, (4, 4)), device=torch_device)
    kernel_map = nf.submanifold_map(sites)
    features = torch.tensor(rng.random((20, 2)), device=torch_device, requires_grad=True)

    def pool(x):
        return nf.kernel_pool(x, kernel_map, reduce=reduce)

    assert torch.autograd.gradcheck(pool, features)
    (first,) = torch.autograd.grad(pool(features).square().sum(), features, create_graph=True)
    with pytest.raises(NotImplementedError, match="kernel_pool: there are no second derivatives"):
        first.sum().backward()
