"""Reads the SPIR-V modules in the SYCL plugin, which are what a GPU's driver compiles."""

import struct
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

# Capabilities.
FLOAT64, INT64_ATOMICS, MATRICES = 10, 12, 6022

_MAGIC, _HEADER_BYTES = b"\x03\x02\x23\x07", 20
_ENTRY_POINT, _CAPABILITY, _FUNCTION, _FUNCTION_END = 15, 17, 54, 56


@dataclass(frozen=True)
class Module:
    code: bytes
    kernels: list[str]
    needs: set[int]


def modules_of(plugin: Path) -> Iterator[Module]:
    binary, at = plugin.read_bytes(), 0
    while (start := binary.find(_MAGIC, at)) >= 0:
        at, kernels, needs, last = start + _HEADER_BYTES, [], set(), 0
        while True:
            opcode, words, operand = struct.unpack_from("<HHI", binary, at)
            if words == 0 or (last == _FUNCTION_END and opcode != _FUNCTION):
                break
            if opcode == _CAPABILITY:
                needs.add(operand)
            if opcode == _ENTRY_POINT:
                kernels.append(binary[at + 12 : binary.index(b"\0", at + 12)].decode())
            at, last = at + 4 * words, opcode
        if kernels:  # The others are libraries of the runtime.
            yield Module(binary[start:at], kernels, needs)


def demangled(kernels: Sequence[str]) -> list[str]:
    names = "\n".join(name[max(name.find("_Z"), 0) :] for name in kernels)
    command = ["c++filt", "--no-recurse-limit"]
    return subprocess.check_output(command, input=names, text=True).splitlines()
