"""Compiles the SYCL plugin's kernels for Intel's GPUs, as their driver would, and lists spills."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from scripts.spirv import FLOAT64, MATRICES, Module, demangled, modules_of

# What each GPU lacks. The plugin launches no kernel there that needs it.
LACKS: dict[str, set[int]] = {
    "acm-g10": {FLOAT64, MATRICES},  # Arc A770
    "bmg-g21": set(),  # Arc B580
    "pvc": set(),  # Data Center Max
}


@dataclass(frozen=True)
class Outcome:
    error: str
    spilled_registers: int


def compile_module(ocloc: str, gpu: str, module: Module) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.spv").write_bytes(module.code)
        command = [ocloc, "compile", "-spirv_input", "-file", "kernel.spv", "-device", gpu]
        command += ["-options", "-cl-fp32-correctly-rounded-divide-sqrt"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    log = done.stdout + done.stderr
    spills = re.findall(r"spilled around (\d+)", log)
    error = f"exit status {done.returncode}\n{log}" if done.returncode else ""
    return Outcome(error, max(map(int, spills), default=0))


def short_name(kernel: str) -> str:
    """A tuned kernel with its template arguments, or the function that launches a portable one."""
    plain = re.sub(r"nearfield::(gpu::)?|\(anonymous namespace\)::|\([\w:]+\)(?=\d)", "", kernel)
    found = re.search(r"submit_blocks<&\(?(?:void )?([^(]+)|for_each_in_blocks<([^(]+)", plain)
    return (found[1] or found[2] if found else plain.removeprefix("typeinfo name for "))[:110]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plugin", type=Path)
    parser.add_argument("--gpus", nargs="+", choices=LACKS, default=list(LACKS))
    parser.add_argument("--only", default="", help="a pattern that the kernels' names have to hold")
    parser.add_argument("--ocloc", default="ocloc")
    options = parser.parse_args()
    modules = list(modules_of(options.plugin))
    names = demangled([module.kernels[0] for module in modules])
    failures = 0
    for gpu in options.gpus:
        chosen = [
            (short_name(name), module)
            for name, module in zip(names, modules, strict=True)
            if not module.needs & LACKS[gpu] and re.search(options.only, name)
        ]
        if not chosen:
            sys.exit(f"{options.plugin} holds no such kernel as SPIR-V")
        print(f"{gpu}: {len(chosen)} kernels", flush=True)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            work = partial(compile_module, options.ocloc, gpu)
            outcomes = pool.map(work, (module for _, module in chosen))
            for (name, _), outcome in zip(chosen, outcomes, strict=True):
                if outcome.error:
                    failures += 1
                    print(f"  FAILED {name}: {outcome.error}", flush=True)
                elif outcome.spilled_registers:
                    print(f"  spills {outcome.spilled_registers:4} registers: {name}", flush=True)
    sys.exit(f"{failures} kernels did not compile" if failures else 0)


if __name__ == "__main__":
    main()
