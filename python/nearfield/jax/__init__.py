"""Lets JAX trace the `nf.` functions. It has no names of its own.

The first traced call imports it. Import it yourself only to run a serialised program, or to pass
an unpickled `Neighbors` to a transformation before any other call.
"""

import nearfield._frameworks.jax
import nearfield.jax._tracer  # noqa: F401

__all__: list[str] = []
