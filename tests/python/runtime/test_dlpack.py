import ctypes
import gc
import pickle
import weakref

import numpy as np
import pytest
from checks import assert_close, check_search, conv_inputs, convolve

import nearfield as nf

DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]

VIEWS = {
    "columns": lambda x: np.hstack([x, x])[:, : x.shape[1]],
    "every other": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "transposed": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "odd address": lambda x: np.append(x.dtype.type(0), x)[1:].reshape(x.shape),
    "misaligned": lambda x: np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder()),
}


class Managed(ctypes.Structure):
    """DLManagedTensorVersioned, flattened."""

    _fields_ = (
        *[(name, ctypes.c_uint32) for name in ("major", "minor")],
        *[(name, ctypes.c_uint64) for name in ("context", "deleter", "flags", "data")],
        *[(name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")],
        *[("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)],
        *[(name, ctypes.c_uint64) for name in ("shape", "strides", "byte_offset")],
    )


def contents(capsule):
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(Managed), ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")[0]


class LegacyProducer:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_survives_a_round_trip(device, dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)[::-1, 1:, ::2].transpose(2, 0, 1)
    tensor = nf.asarray(array, device=device.name)
    assert (tensor.shape, tensor.dtype, tensor.device) == (array.shape, dtype, device.name)
    np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
    np.testing.assert_array_equal(np.from_dlpack(tensor, device="cpu"), array, strict=True)


@pytest.mark.parametrize("step", [1, -2])
def test_a_tensor_is_reshaped_as_numpy_does_it(any_device, step):
    array = np.arange(24.0).reshape(4, 6)[:, ::step]
    tensor = nf.asarray(array, device=any_device.name)
    for shape in [(2, -1, 3), ((array.size,),)]:
        np.testing.assert_array_equal(tensor.reshape(*shape).numpy(), array.reshape(*shape))
    with pytest.raises(ValueError, match="cannot reshape"):
        tensor.reshape(5)


def test_a_reshaped_tensor_stays_read_only():
    array = np.frombuffer(bytes(8), np.uint8)
    assert not nf.asarray(array).reshape(2, 4).numpy().flags.writeable


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2)])
def test_empty_and_scalar_tensors_keep_their_shape(device, shape):
    tensor = nf.from_dlpack(nf.asarray(np.full(shape, 7, np.int16), device=device.name))
    assert tensor.device == device.name
    np.testing.assert_array_equal(tensor.numpy(), np.full(shape, 7, np.int16), strict=True)


@pytest.mark.parametrize("view", VIEWS)
def test_any_layout_gives_the_result_of_a_copy(device, rng, view):
    inputs = conv_inputs(rng, [9, 20], channels=(32, 8))
    check_search(device, VIEWS[view](inputs["points"]), radius=0.4)
    views = {name: VIEWS[view](inputs[name]) for name in ("features", "points", "out_points")}
    assert_close(convolve(device, **inputs | views), convolve(device, **inputs))


def test_broadcast_points(device):
    check_search(device, np.broadcast_to(np.float32([1, 2, 3]), (9, 3)), radius=0)


@pytest.mark.parametrize("wrap", [lambda x: x, LegacyProducer, lambda x: x.__dlpack__()])
def test_memory_is_shared_both_ways_and_let_go_once(wrap):
    array = np.arange(12.0).reshape(3, 4)[::-1, 1::2]
    alive = weakref.ref(array)
    back = np.from_dlpack(LegacyProducer(nf.from_dlpack(wrap(array))))
    assert (back.ctypes.data, back.strides) == (array.ctypes.data, array.strides)

    del array
    gc.collect()
    assert alive() is not None
    del back
    assert alive() is None


def test_an_unused_capsule_lets_go_and_a_used_one_is_refused():
    array = np.ones(3)
    alive, capsule = weakref.ref(array), nf.asarray(array).__dlpack__(max_version=(1, 0))
    del array, capsule
    assert alive() is None

    capsule = np.ones(3).__dlpack__()
    nf.from_dlpack(capsule)
    with pytest.raises(ValueError, match="not yet used"):
        nf.from_dlpack(capsule)


def test_read_only_memory_stays_read_only():
    array = np.ones((4, 3), np.float32)
    array.flags.writeable = False
    tensor = nf.asarray(array)
    assert not tensor.numpy().flags.writeable
    assert not np.from_dlpack(tensor).flags.writeable
    assert np.from_dlpack(tensor, copy=True).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()
    assert nf.radius_search(array, radius=1).indices.flags.writeable


def test_a_negative_stride_that_was_divided_as_unsigned_is_understood():
    array = np.arange(8, dtype=np.int32)[::-2]
    capsule = array.__dlpack__(max_version=(1, 0))
    ctypes.c_int64.from_address(contents(capsule).strides).value = (2**64 - 8) // 4
    np.testing.assert_array_equal(nf.from_dlpack(capsule).numpy(), array)


def test_byte_offsets_and_absent_strides_are_honoured():
    array = np.arange(8, dtype=np.int32).reshape(4, 2)
    capsule = array[:3].__dlpack__(max_version=(1, 0))
    contents(capsule).byte_offset, contents(capsule).strides = 8, 0
    np.testing.assert_array_equal(nf.from_dlpack(capsule).numpy(), array[1:])


@pytest.mark.parametrize(
    ("field", "value", "error", "message"),
    [
        ("major", 2, ValueError, "version 2"),
        ("device_type", 7, ValueError, r"device \(7, 0\)"),
        ("lanes", 4, TypeError, "4 lanes"),
        ("bits", 24, TypeError, "24 bits"),
        ("code", 3, TypeError, "code 3"),
        ("ndim", -1, ValueError, "ndim = -1"),
        ("data", 0, ValueError, "no data"),
        ("byte_offset", 1, ValueError, "aligned"),
    ],
)
def test_a_refused_capsule_stays_with_its_owner(field, value, error, message):
    capsule = np.ones(3).__dlpack__(max_version=(1, 0))
    right = getattr(contents(capsule), field)
    setattr(contents(capsule), field, value)
    with pytest.raises(error, match=message):
        nf.from_dlpack(capsule)
    setattr(contents(capsule), field, right)
    assert nf.from_dlpack(capsule).numpy().tolist() == [1, 1, 1]


def test_the_copy_and_device_keywords(device):
    tensor = nf.asarray([1.0, 2.0], device=device.name)
    shared, copied = (tensor.__dlpack__(max_version=(1, 1), copy=copy) for copy in (False, True))
    assert (contents(shared).flags, contents(copied).flags) == (0, 2)
    assert contents(shared).data != contents(copied).data
    assert nf.from_dlpack(tensor, copy=True).numpy().tolist() == [1, 2]
    with pytest.raises(BufferError):
        tensor.__dlpack__(dl_device=(7, 0))
    with pytest.raises((ValueError, TypeError), match="stream"):
        tensor.__dlpack__(stream=0)
    if device.name != "cpu":
        with pytest.raises(BufferError, match="needs a copy"):
            tensor.__dlpack__(dl_device=(1, 0), copy=False)
        with pytest.raises(BufferError, match="needs a copy"):
            nf.from_dlpack(tensor, device="cpu", copy=False)


@pytest.mark.parametrize("view", ["misaligned", "big-endian"])
def test_a_copy_that_is_forbidden_is_never_made(view):
    with pytest.raises(BufferError, match="without a copy"):
        nf.from_dlpack(VIEWS[view](np.ones((2, 2))), copy=False)


def test_tensors_compare_index_and_pickle_by_value(device):
    found = nf.radius_search(
        nf.asarray([[0.0], [1.0], [5.0]], device=device.name), radius=1, sort="index"
    )
    assert found.overflow == 0
    assert not found.overflow > 0
    assert (found.counts != 2).tolist() == [False, False, True]
    assert found.indices[found.splits[1] : found.splits[2]].numpy().tolist() == [0, 1]
    loaded = pickle.loads(pickle.dumps(found))
    assert (loaded.counts.device, loaded.counts.numpy().tolist()) == (device.name, [2, 2, 1])
    with pytest.raises(TypeError, match="asarray: x must hold numbers"):
        nf.asarray("abc")


def test_arrays_of_an_unknown_kind_give_tensors():
    found = nf.radius_search(LegacyProducer(np.zeros((2, 3))), radius=1, sort="index")
    assert isinstance(found.indices, nf.Tensor)
    assert np.asarray(found.indices).tolist() == [0, 1, 0, 1]


def test_what_dlpack_cannot_describe_names_the_argument():
    with pytest.raises(TypeError, match="radius_search: points cannot be shared"):
        nf.radius_search(np.zeros((2, 3), object), radius=1)


def test_every_float16_is_widened_and_narrowed_as_in_numpy(device):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    features, lone = halves[np.isfinite(halves), None], np.zeros((63488, 3), np.float32)
    lists = {"indices": np.arange(63488), "splits": np.arange(63489)}
    for factor in np.float32([1, 0.375, 1.5]):
        filters = np.full((1, 1, 1, 1, 1), factor)
        arrays = {"features": features, "filters": filters, "points": lone, "out_points": lone}
        with np.errstate(over="ignore"):
            expected = (np.float32(features) * factor).astype(np.float16)
        np.testing.assert_array_equal(convolve(device, **arrays, **lists, extent=1), expected)
