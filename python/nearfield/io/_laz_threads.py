"""Whether LAZ may use lazrs's thread pool.

That pool hangs in a forked child, such as a data loader's, once the parent has used it. So the
library leaves it alone, and only a process that is ours from start to end asks for it.
"""

import os

_owner: int | None = None


def allow(threads: int) -> None:
    global _owner
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    _owner = os.getpid() if threads > 1 else None


def are_allowed() -> bool:
    return _owner == os.getpid()
