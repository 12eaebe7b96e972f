"""What a release has stored opens whole, and gives what it gave then."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import search_reference
import stored_cases
import torch

FOLDER = Path(__file__).parent / "stored" / "format1"
LAYERS = stored_cases.layers()


def assert_close(found, expected):
    """Another processor rounds a convolution differently."""
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_from_its_state_dict_and_from_its_pickle(name):
    stored = torch.load(FOLDER / "layers.pt", weights_only=False)[name]
    layer, inputs = LAYERS[name]
    layer.load_state_dict(stored["state"])
    assert type(stored["layer"]) is type(layer)
    for restored in (layer, stored["layer"]):
        assert_close(restored(*inputs), stored["out"])


def test_pickled_indexes():
    indexes = pickle.loads((FOLDER / "indexes.pickle").read_bytes())
    kinds = [(dtype, splits) for dtype in ("f8", "f4", "f4") for splits in (None, [0, 9, 20])]
    for index, (dtype, splits) in zip(indexes, kinds, strict=True):
        points = stored_cases.ARRAYS[0].astype(dtype)
        indices, distances = search_reference.knn(points, k=3, point_splits=splits)
        found = index.knn(k=3)
        np.testing.assert_array_equal(np.from_dlpack(found.indices), indices)
        np.testing.assert_array_equal(np.from_dlpack(found.distances), distances)


@pytest.mark.skipif(torch.__version__ < "2.15", reason="PyTorch reads no later version's programs")
@pytest.mark.parametrize("name", ["ops", "layers"])
def test_an_exported_program(name):
    exported = torch.export.load(FOLDER / f"{name}.pt2")
    expected = torch.load(FOLDER / f"{name}_out.pt")
    new = stored_cases.TENSORS
    if name == "layers":
        new = stored_cases.FEATURES, *stored_cases.neighborhoods()
    for inputs in (exported.example_inputs[0], new):
        assert_close(exported.module()(*inputs), expected)


def test_a_serialised_jax_program():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    import nearfield.jax  # noqa: F401

    exported = jax.export.deserialize(bytearray((FOLDER / "ops.jax").read_bytes()))
    with jax.default_device(jax.devices("cpu")[0]):
        found = exported.call(*stored_cases.ARRAYS)
    expected = [x for case in stored_cases.JAX_PROGRAMS for x in case(*stored_cases.ARRAYS)]
    for array, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(array, wanted, rtol=1e-5, atol=1e-5)
