"""Compiles a baseline that is written in SYCL."""

import ctypes
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from benchmarks.baselines import TOOLS
from benchmarks.case import UnavailableError


def build_sycl_library(source: Path) -> ctypes.CDLL:
    """The source may use the maths in `src/algorithms/`."""
    icpx = shutil.which("icpx", path=TOOLS / "sycl" / "bin") or shutil.which("icpx")
    if icpx is None:
        raise UnavailableError("icpx is missing; `make sycl` installs it")
    TOOLS.mkdir(exist_ok=True)
    target = TOOLS / f"{source.stem}_baseline.so"
    flags = ["-fsycl", "-std=c++20", "-O2", "-shared", "-fPIC"]
    flags += [f"-I{TOOLS.parent / folder}" for folder in ("include", "src")]
    flags += [f"-Wl,-rpath,{Path(icpx).resolve().parents[1] / 'lib'}"]
    # Python has already loaded the system's C++ library, which is older than the one beside icpx.
    flags += [f"--gcc-install-dir={Path(_ask_host_compiler('-print-libgcc-file-name')).parent}"]
    flags += ["--sysroot=/", f"--target={_ask_host_compiler('-dumpmachine')}"]
    if subprocess.run([icpx, *flags, source, "-o", target], check=False).returncode:
        raise UnavailableError(f"{source.name} does not compile")
    return ctypes.CDLL(str(target))


def _ask_host_compiler(question: str) -> str:
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    return subprocess.check_output([*compiler, question], text=True).strip()
