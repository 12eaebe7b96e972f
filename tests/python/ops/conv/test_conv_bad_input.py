"""What the transposed and sparse convolutions and the gradients refuse."""

import numpy as np
import pytest
from conv_cases import OPS, check, evaluate, inputs_for

import nearfield as nf


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"filters": ones(2, 2, 2, 6, 5)}, ValueError, "filters .*in_channels=5.* match features"),
        ({"extent": -1}, ValueError, "extent must be positive and finite, got -1"),
        ({"extent": ones(2, 1)}, ValueError, r"extent .* \(1 or 40, 1 or 3\), got \(2, 1\)"),
        ({"extent": ones(40, 3) * 0}, ValueError, "extent must be positive .* at position 0"),
        ({"out_importance": ones(40)}, ValueError, r"out_importance .* \(num_outputs=2,\)"),
        ({"out_importance": ones(2, dtype=int)}, TypeError, "out_importance must have a floating"),
        ({"indices": np.array([0, 1, 40])}, IndexError, "neighbors must hold indices below 40"),
        ({"interpolation": "cubic"}, ValueError, "interpolation must be one of"),
        ({"offset": (0, 0)}, ValueError, "offset must be three numbers"),
    ],
)
def test_the_transpose_names_the_argument(device, rng, change, error, message):
    with pytest.raises(error, match=f"^continuous_conv_transpose: {message}"):
        evaluate(device, OPS[1], inputs_for(OPS[1], rng, [1, 2]) | change)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"filters": ones(5, 6)}, ValueError, r"filters must have shape \(cells\.\.\., in_ch"),
        ({"filters": ones(64, 4, 6)}, ValueError, r"filters .*in_channels=5.* got \(64, 4, 6\)"),
        ({"filters": ones(0, 5, 6)}, ValueError, "filters must have at least one cell"),
        ({"filters": ones(2**24 + 1, 5, 0)}, ValueError, r"filters must have at most 2\^24 cells"),
        ({"kernel_index": ones(3)}, TypeError, "kernel_index must have an integer dtype"),
        ({"kernel_index": ones(2, dtype=int)}, ValueError, r"kernel_index .* \(num_pairs=3,\)"),
        ({"kernel_index": np.uint8([0, 64, 200])}, IndexError, "kernel_index .* 64 at position 1"),
        ({"kernel_index": np.int64([0, 1, -1])}, IndexError, "kernel_index .* -1 at position 2"),
        ({"indices": np.array([0, 1, 40])}, IndexError, "neighbors .* below 40 to match features"),
        ({"features": ones(3, 40, 5)}, ValueError, "neighbors must have the same number of rows"),
    ],
)
@pytest.mark.parametrize("op", OPS[2:])
def test_sparse_convolutions_name_the_argument(device, rng, op, change, error, message):
    with pytest.raises(error, match=f"^{op}: {message}"):
        evaluate(device, op, inputs_for(op, rng, [1, 2]) | change)


def test_the_cell_of_an_unused_slot_is_ignored(device, rng):
    inputs = inputs_for(OPS[2], rng, [3, 2])
    inputs["indices"][1], inputs["kernel_index"][1] = -1, 1000
    check(device, OPS[2], inputs)


def test_gradients_name_the_argument(device, rng):
    inputs = inputs_for(OPS[2], rng, [1, 2], weighted=False)
    with pytest.raises(ValueError, match=r"^sparse_conv: out_gradient .* \(2, 6\), got \(2, 5\)"):
        evaluate(device, OPS[2], inputs, ones(2, 5))
    with pytest.raises(TypeError, match=r"^sparse_conv: out_gradient must have a floating"):
        evaluate(device, OPS[2], inputs, ones(2, 6, dtype=int))
    for wrt in (["points"], ["inp_importance"], "features"):
        with pytest.raises(ValueError, match=r"wrt must .* from \['features', 'filters'\]"):
            evaluate(device, OPS[2], inputs, wrt=wrt)
    with pytest.raises(ValueError, match="conv_gradients: op must be one of"):
        nf.conv_gradients(nf.nonzero, ones(2, 6))
    with pytest.raises(TypeError, match=r"conv_gradients: for sparse_conv, .* 'filters'"):
        nf.conv_gradients(nf.sparse_conv, ones(2, 6), ones(2, 6))
