"""Looks for inputs beside the benchmark's on which an op is much slower than it has to be."""
