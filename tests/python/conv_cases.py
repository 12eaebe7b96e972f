"""Inputs for any of the four convolutions, and running one with its gradients."""

import conv_reference
import numpy as np
from checks import assert_close, conv_inputs

import nearfield as nf

OPS = ["continuous_conv", "continuous_conv_transpose", "sparse_conv", "sparse_conv_transpose"]
DIFFERENTIABLE = ["features", "filters", "points", "out_points"]
DIFFERENTIABLE += ["inp_importance", "out_importance", "neighbors_importance"]
LENGTHS = [0, 1, 7, 8, 9, 33, 0, 70, 16]


def inputs_for(op, rng, lengths, *, weighted=True, **sizes):
    inputs = conv_inputs(rng, lengths, **sizes)
    features, pairs = inputs["features"], len(inputs["indices"])
    if op.startswith("sparse"):
        del inputs["points"], inputs["out_points"], inputs["extent"]
        inputs["kernel_index"] = rng.integers(0, np.prod(inputs["filters"].shape[:-2]), pairs)
    if weighted:
        for name, size in (("inp", len(features)), ("out", len(lengths)), ("neighbors", pairs)):
            inputs[f"{name}_importance"] = rng.uniform(0.5, 2, size).astype(features.dtype)
    return inputs


def out_gradient_for(inputs):
    shape = len(inputs["splits"]) - 1, inputs["filters"].shape[-1]
    return np.random.default_rng(1).standard_normal(shape).astype(inputs["features"].dtype)


def differentiable_in(inputs):
    return [name for name in DIFFERENTIABLE if inputs.get(name) is not None]


def evaluate(device, op, inputs, out_gradient=None, wrt=None):
    """The result as "out", and the gradients by name."""
    out_gradient = out_gradient_for(inputs) if out_gradient is None else out_gradient
    arguments = device.put_all(inputs)
    lists = arguments.pop("indices"), arguments.pop("splits")
    arguments["neighbors"] = nf.Neighbors(*lists, check=inputs.get("check", True))
    function, wrt = getattr(nf, op), wrt or differentiable_in(inputs)
    found = {"out": function(**arguments)}
    found |= nf.conv_gradients(function, device.put(out_gradient), wrt=wrt, **arguments)
    return {name: device.get(value) for name, value in found.items()}


def assert_all_close(found, expected, tolerance=1e-5):
    assert found.keys() == expected.keys()
    for name, value in found.items():
        try:
            assert_close(value, expected[name], tolerance)
        except AssertionError as error:
            raise AssertionError(f"{name}: {error}") from None


def check(device, op, inputs, out_gradient=None, wrt=None):
    out_gradient = out_gradient_for(inputs) if out_gradient is None else out_gradient
    wrt = wrt or differentiable_in(inputs)
    found = evaluate(device, op, inputs, out_gradient, wrt)
    for name in wrt:
        assert (found[name].dtype, found[name].shape) == (inputs[name].dtype, inputs[name].shape)
    tolerance = 1e-12 if inputs["features"].dtype == np.float64 else 1e-5
    assert_all_close(found, conv_reference.evaluate(op, inputs, out_gradient, wrt), tolerance)
    return found
