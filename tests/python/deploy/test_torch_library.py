"""libnearfield_torch.so, in a process that has PyTorch but not nearfield's Python package."""

import pytest
import torch
import traced_cases
from toolchain import PACKAGE, run_python
from torch.utils._python_dispatch import TorchDispatchMode

from nearfield.torch._ops import REGISTERED

pytestmark = pytest.mark.unsanitized

LIBRARY = PACKAGE / "lib/libnearfield_torch.so"
REPLAY = """
import sys, torch
torch.ops.load_library(sys.argv[1])
names, calls = torch.load(sys.argv[2])
ops = {name: getattr(torch.ops.nearfield, name).default for name in names}
found = [(ops[name](*arguments), arguments) for name, arguments in calls]
torch.save(([str(op._schema) for op in ops.values()], found), sys.argv[2])
"""


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.outcomes = [], []

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        def copied():
            return torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, arguments)

        if op.namespace != "nearfield":
            return op(*arguments, **(options or {}))
        self.calls.append((op._opname, copied()))
        results = op(*arguments)
        self.outcomes.append(
            (torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, results), copied())
        )
        return results


def test_it_has_the_schemas_and_the_results_of_the_python_ops(torch_device, tmp_path, monkeypatch):
    arrays = traced_cases.arrays_for(30)
    inputs = [torch.tensor(x, device=torch_device, requires_grad=True) for x in arrays]
    monkeypatch.setattr("nearfield.torch._tracer._has_tracing_mode", lambda: True)
    with Recorder() as recorder:
        results = [x for program in traced_cases.ALL for x in program(*inputs)]
        sum(x.nan_to_num(posinf=0).sum() for x in results if x.requires_grad).backward()
    assert len({name for name, _ in recorder.calls}) > 45

    torch.save((list(REGISTERED), recorder.calls), path := tmp_path / "calls.pt")
    run_python(REPLAY, LIBRARY, path)
    schemas, outcomes = torch.load(path)
    ours = [str(getattr(torch.ops.nearfield, name).default._schema) for name in REGISTERED]
    assert schemas == [schema.replace("Scalar", "SymInt") for schema in ours]
    for (name, _), found, expected in zip(recorder.calls, outcomes, recorder.outcomes, strict=True):
        leaves = [torch.utils._pytree.tree_leaves(x) for x in (found, expected)]
        for first, second in zip(*leaves, strict=True):
            if not isinstance(second, str):
                torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True, msg=name)


def test_bad_input_has_our_message():
    code = """
        import sys, torch
        torch.ops.load_library(sys.argv[1])
        try:
            torch.ops.nearfield.gather(torch.ones(3, 2), torch.tensor([7]), 0, True)
        except RuntimeError as error:
            print(error)
    """
    assert run_python(code, LIBRARY).startswith("gather: indices must")
