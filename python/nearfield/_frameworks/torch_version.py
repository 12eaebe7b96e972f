"""Imported before anything else that uses PyTorch."""

import torch

if torch.__version__ < "2.4":
    raise ImportError(f"nearfield needs PyTorch 2.4 or later, and this is {torch.__version__}")

if torch.__version__ < "2.6":
    # These compilers fail on the package's Python, so each call is a break in the graph.
    from torch._dynamo import trace_rules

    trace_rules.add("nearfield")
