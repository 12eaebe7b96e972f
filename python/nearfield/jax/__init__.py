"""Lets JAX trace the `nf.` functions. It has no names of its own.

The first call on one of JAX's arrays imports it. Import it yourself only to run a serialised
program, or to pass an unpickled `Neighbors` to a transformation before any other call.
"""

from nearfield.jax import _pytrees, _tracer  # noqa: F401

__all__: list[str] = []
