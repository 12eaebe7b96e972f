"""The ops by subject: signatures, docstrings, the shapes of results, and gradient rules."""
