"""Times a 3072-cubed float32 product, the yardstick for carrying times between machines."""

import json
from dataclasses import asdict

import numpy as np

from benchmarks.timing import time_call

if __name__ == "__main__":
    matrix = np.random.default_rng(0).random((3072, 3072), dtype=np.float32)
    timing, _ = time_call(lambda: matrix @ matrix, wait=lambda: None, repeat=3)
    print(json.dumps(asdict(timing)))
