"""How each kind of array crosses into the library and back. None is imported before its user."""
