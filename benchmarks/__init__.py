"""Times nearfield beside its peers and checks what it times: `python -m benchmarks --help`."""
