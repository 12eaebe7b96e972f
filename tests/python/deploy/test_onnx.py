"""Exports to ONNX, and runs the result in ONNX Runtime beside eager PyTorch."""

import numpy as np
import pytest
import torch
import traced_cases
from toolchain import needs_onnx, run_python

import nearfield as nf
import nearfield.onnx

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")


class Program(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, points, queries, features, filters, box):
        return self.function(points, queries, features, filters, box)


def inputs_for(size):
    return tuple(map(torch.tensor, traced_cases.arrays_for(size)))


def exported(function):
    rows = {0: torch.export.Dim.DYNAMIC}
    program = torch.onnx.export(
        Program(function).eval(),
        inputs_for(40),
        dynamic_shapes=(rows, rows, rows, None, None),
        verbose=False,
    )
    return program.model_proto.SerializeToString()


def run_model(model, inputs):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(nearfield.onnx.library_path())
    session = onnxruntime.InferenceSession(model, options)
    names = "points", "queries", "features", "filters", "box"
    arrays = {name: x.numpy() for name, x in zip(names, inputs, strict=True)}
    return session.run(None, {given.name: arrays[given.name] for given in session.get_inputs()})


@needs_onnx
def test_every_op_equals_eager_at_another_size():
    def everything(*inputs):
        programs = [program for program in traced_cases.ALL if program is not traced_cases.indexing]
        return [result for program in programs for result in program(*inputs)]

    inputs = inputs_for(70)
    for found, expected in zip(
        run_model(exported(everything), inputs), everything(*inputs), strict=True
    ):
        torch.testing.assert_close(torch.from_numpy(found), expected, equal_nan=True)


@pytest.fixture(scope="module")
def small_model():
    return exported(lambda points, *_: nf.gather(points, (points[:, 0] * 50).long(), fill=-np.inf))


def test_a_missing_library_is_named(small_model):
    with pytest.raises(Exception, match=r"nearfield:gather.* is not a registered function/op"):
        onnxruntime.InferenceSession(small_model)


@needs_onnx
def test_an_error_at_run_time_has_our_message(small_model):
    with pytest.raises(Exception, match="gather: indices must"):
        run_model(small_model, inputs_for(10))


def test_an_op_that_writes_in_place_is_named():
    def overwrite(points, *_):
        nf.index_set(copy := points.clone(), 0, 1)
        return copy

    with pytest.raises(Exception, match=r"nearfield\.index_set"):
        exported(overwrite)


@needs_onnx
def test_finding_the_library_loads_no_framework():
    code = "import sys, nearfield.onnx as o; o.library_path(); print('torch' in sys.modules)"
    assert run_python(code) == "False\n"
