"""The C++ descriptions, the Python ops and the public signatures agree."""

import inspect

import pytest

import nearfield as nf
from nearfield import _core
from nearfield._runtime.op import OPS

#: The parameters of descriptions that a public function makes from others.
DERIVED = {
    "periodic_by_cloud": "periodic",
    "pad_with_first": "pad",
    "low": "bounds",
    "high": "bounds",
    "viewpoint": "orient",
}
DERIVED |= dict.fromkeys(["num_inputs", "num_outputs", "num_cells", "form"], "kernel_map")
#: Those that only a gradient rule sets.
OF_RULES = {"segment_expand": {"positions", "num_segments"}, "segment_reduce": {"return_counts"}}


def test_each_description_has_one_python_op():
    assert sorted(_core.op_names()) == sorted(OPS)


@pytest.mark.parametrize("name", sorted(set(OPS) & set(nf.__all__)))
def test_a_public_function_has_the_parameters_of_its_description(name):
    public = set(inspect.signature(getattr(nf, name)).parameters) - {"return_counts", "inplace"}
    described = set(OPS[name].parameters) - OF_RULES.get(name, set())
    assert public == {DERIVED.get(parameter, parameter) for parameter in described}


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_gradient_rules_name_real_parameters(op):
    assert {*op.differentiable, *op.refused, *op.dense_batch} <= set(op.parameters)
