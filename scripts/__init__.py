"""Tools for working on nearfield."""
