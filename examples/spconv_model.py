"""A network that is written for spconv alone: `nearfield run examples/spconv_model.py`.

It learns to tell the voxels of a ball from those of the floor under it.
"""

import spconv.pytorch as spconv
import torch
from torch import nn

SIDE = 48


def scene() -> tuple[torch.Tensor, torch.Tensor]:
    """The voxels as (batch, z, y, x), and whether each is on the ball."""
    cells = torch.cartesian_prod(*[torch.arange(SIDE)] * 3)
    centre = torch.randint(16, SIDE - 16, (3,))
    on_ball = ((cells - centre).float().norm(dim=1) - 12).abs() < 0.5
    kept = on_ball | (cells[:, 0] == 0)
    return nn.functional.pad(cells[kept], (1, 0)).int(), on_ball[kept].long()


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = spconv.SparseSequential(
        spconv.SubMConv3d(1, 16, 3, indice_key="fine"),
        nn.ReLU(),
        spconv.SparseConv3d(16, 32, 2, stride=2, indice_key="down"),
        nn.ReLU(),
        spconv.SparseInverseConv3d(32, 16, 2, indice_key="down"),
        nn.ReLU(),
        spconv.SubMConv3d(16, 2, 3, indice_key="fine"),
    ).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(40):
        voxels, labels = (tensor.to(device) for tensor in scene())
        ones = torch.ones(len(voxels), 1, device=device)
        scores = network(spconv.SparseConvTensor(ones, voxels, [SIDE] * 3, 1)).features
        optimizer.zero_grad()
        nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
    right = (scores.argmax(1) == labels).float().mean().item()
    print(f"{right:.1%} of the voxels of a new scene are labelled right, on {device}")


if __name__ == "__main__":
    main()
