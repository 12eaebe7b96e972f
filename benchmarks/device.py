"""Each device's arrays as its users hold them: NumPy on the CPU, PyTorch on CUDA."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import nearfield as nf


class Device:
    """Any device, through nf.Tensor."""

    #: Whether its users' gradients come from PyTorch.
    has_autograd = False

    def __init__(self, name: str) -> None:
        self.name = name
        self.info = nf.device_info(name)

    def put(self, array: NDArray[Any]) -> Any:
        return nf.asarray(array, device=self.name)

    def get(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.numpy())

    def take(self, array: Any, *index: NDArray[np.int64]) -> NDArray[Any]:
        return self.get(array)[index]

    def wait(self) -> None:
        nf.synchronize(self.name)


class _Cpu(Device):
    has_autograd = True

    def put(self, array: NDArray[Any]) -> Any:
        return array

    def get(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)


class _Cuda(Device):
    has_autograd = True

    def __init__(self, name: str) -> None:
        import torch  # Here, so that a CPU run needs no PyTorch.

        super().__init__(name)
        self._torch = torch

    def put(self, array: NDArray[Any]) -> Any:
        return self._torch.from_numpy(array).to(self.name)

    def get(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.cpu())

    def take(self, array: Any, *index: NDArray[np.int64]) -> NDArray[Any]:
        return self.get(array[tuple(map(self.put, index))])

    def wait(self) -> None:
        self._torch.cuda.synchronize(self.name)


def open_device(name: str) -> Device:
    return {"cpu": _Cpu, "cuda": _Cuda}.get(name.partition(":")[0], Device)(name)
