"""The compiled modules of OpenPCDet 0.6. Their callers allocate the results."""

__all__ = ["__version__"]
__version__ = "0.6.0"
