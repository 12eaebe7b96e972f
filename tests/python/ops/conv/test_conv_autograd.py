"""The convolutions under PyTorch's autograd."""

import numpy as np
import pytest
import reference
import torch
from conv_cases import LENGTHS, OPS, differentiable_in, inputs_for
from toolchain import needs_cuda

import nearfield as nf


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=needs_cuda)])
def where(request):
    return request.param


def as_torch(inputs, where="cpu"):
    tensors = {
        name: torch.from_numpy(value).to(where) if isinstance(value, np.ndarray) else value
        for name, value in inputs.items()
    }
    for name in differentiable_in(inputs):
        tensors[name].requires_grad_()
    neighbors = nf.Neighbors(tensors.pop("indices"), tensors.pop("splits"))
    return tensors | {"neighbors": neighbors}


def gradcheck(op, rng, where, **options):
    sizes = {"num_points": 4, "size": (2, 1, 3), "channels": (2, 2), "dtype": np.float64}
    inputs = as_torch(inputs_for(op, rng, [3, 0, 5], **sizes) | options, where)
    names = differentiable_in(inputs)

    def function(*values):
        return getattr(nf, op)(**inputs | dict(zip(names, values, strict=True)))

    return torch.autograd.gradcheck(function, [inputs[name] for name in names])


@pytest.mark.parametrize("mapping", list(reference.MAPPINGS))
@pytest.mark.parametrize("interpolation", reference.INTERPOLATIONS)
@pytest.mark.parametrize("op", OPS[:2])
def test_gradcheck_of_continuous_convolutions(where, rng, op, mapping, interpolation):
    options = {"coordinate_mapping": mapping, "interpolation": interpolation}
    assert gradcheck(op, rng, where, **options, align_corners=False, offset=(0.1, -0.2, 0.3))
    assert gradcheck(op, rng, where, **options, window="poly6", normalize=True)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("op", OPS[2:])
def test_gradcheck_of_sparse_convolutions(where, rng, op, normalize):
    assert gradcheck(op, rng, where, normalize=normalize)


def test_gradcheck_of_points_that_are_their_own_outputs(where, rng):
    points, features, filters = (
        torch.from_numpy(rng.random(shape)).to(where) for shape in ((9, 3), (9, 2), (3, 3, 3, 2, 2))
    )
    neighbors = nf.radius_search(points, radius=0.6)

    def function(moved):
        return nf.continuous_conv(
            features, filters, moved, moved, neighbors, extent=1.2, window="poly6"
        )

    assert torch.autograd.gradcheck(function, [points.clone().requires_grad_()])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("op", OPS)
def test_16_bit_features_under_autocast_are_summed_in_float32(where, rng, op, dtype):
    inputs = as_torch(inputs_for(op, rng, LENGTHS), where)
    names = differentiable_in(inputs)
    narrow = inputs | {"features": inputs["features"].to(dtype)}
    wide = inputs | {"features": narrow["features"].float()}
    with torch.autocast(torch.device(where).type, dtype):
        out = getattr(nf, op)(**narrow)
    found = torch.autograd.grad(out.sum(), [narrow[name] for name in names])
    expected = torch.autograd.grad(getattr(nf, op)(**wide).sum(), [wide[name] for name in names])

    assert [out.dtype, found[0].dtype, found[1].dtype] == [dtype, dtype, torch.float32]
    assert all(torch.equal(a, b.to(a.dtype)) for a, b in zip(found, expected, strict=True))


@pytest.mark.parametrize("op", OPS)
def test_empty_input_gives_zero_gradients(where, rng, op):
    inputs = as_torch(inputs_for(op, rng, [], num_points=0), where)
    getattr(nf, op)(**inputs).sum().backward()
    for name in differentiable_in(inputs):
        assert torch.equal(inputs[name].grad, torch.zeros_like(inputs[name]))


def test_what_has_no_derivative_is_an_error(rng):
    inputs = as_torch(inputs_for(OPS[0], rng, [4]))
    (slope,) = torch.autograd.grad(
        nf.continuous_conv(**inputs).sum(), inputs["points"], create_graph=True
    )
    with pytest.raises(NotImplementedError, match="continuous_conv: there are no second deriv"):
        slope.sum().backward()
    with pytest.raises(NotImplementedError, match="continuous_conv: extent requires a gradient"):
        nf.continuous_conv(**inputs | {"extent": torch.tensor(1.0, requires_grad=True)})
    with pytest.raises(TypeError, match="filters requires a gradient, which a result of type nd"):
        nf.continuous_conv(**inputs | {"features": np.ones((40, 5), np.float32)})
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        nf.continuous_conv(**inputs | {"points": forward.make_dual(*torch.ones(2, 40, 3))})


def test_inputs_that_change_before_the_backward_pass(rng):
    inputs = as_torch(inputs_for(OPS[0], rng, [4]))
    (expected,) = torch.autograd.grad(nf.continuous_conv(**inputs).sum(), inputs["filters"])
    points = inputs["points"].detach().clone()
    from_numpy = nf.continuous_conv(**inputs | {"points": points.numpy()})
    from_torch = nf.continuous_conv(**inputs | {"points": points})
    points += 1

    assert torch.equal(torch.autograd.grad(from_numpy.sum(), inputs["filters"])[0], expected)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        from_torch.sum().backward()
