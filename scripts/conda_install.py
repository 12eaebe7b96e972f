"""Install conda-forge packages into a folder, with no conda: `conda_install.py FOLDER SPEC...`."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(folder: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, folder, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    # The path is written into the packages, so it has to be absolute.
    asyncio.run(install(Path(sys.argv[1]).absolute(), sys.argv[2:]))
    os._exit(0)  # rattler's threads can abort the interpreter as it shuts down.
