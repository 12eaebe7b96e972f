"""What users may have stored. Run under a release, this writes it to the folder that it is given.

`stored/format1` is from 0.1.0, under PyTorch 2.15 and JAX 0.10. Such a folder never changes.
"""

import pickle
import sys
from pathlib import Path

import torch
import traced_cases

import nearfield as nf
from nearfield import torch as nft
from nearfield.compat.open3d import layers as open3d
from nearfield.compat.pointnet2 import pointnet2_modules as pointnet2

JAX_PROGRAMS = traced_cases.FIXED_SHAPES[:5]  # all that JAX could trace in format 1
ARRAYS = traced_cases.arrays_for(20)
POINTS, QUERIES, FEATURES, FILTERS, _ = TENSORS = [torch.tensor(x) for x in ARRAYS]


def neighborhoods():
    return (
        nft.Neighborhood(POINTS, extent=0.7),
        nft.VoxelNeighborhood(POINTS, kernel_size=2, voxel_size=0.25),
    )


def layers():
    """By name: a new layer, and arguments for it."""
    near, voxels = neighborhoods()
    options = {"align_corners": False, "offset": (0.1, 0, 0), "window": "poly6"}
    cells = (POINTS * 4).floor() + 0.5
    on_grid = FEATURES, cells, cells, 1.0
    batch = POINTS[None], FEATURES.T[None]
    found = [
        (nft.ContinuousConv(4, 2, 2, **options), (FEATURES, near)),
        (nft.ContinuousConvTranspose(4, 2, (1, 2, 3), normalize=True), (FEATURES, near)),
        (nft.SparseConv(4, 2, 2, bias=False), (FEATURES, voxels)),
        (nft.SparseConvTranspose(4, 2, 2), (FEATURES, voxels)),
        (
            open3d.ContinuousConv(4, 2, [2, 2, 2], use_dense_layer_for_center=True),
            (FEATURES, POINTS, POINTS, 0.7),
        ),
        (open3d.SparseConv(4, 2, [2, 2, 2]), on_grid),
        (open3d.SparseConvTranspose(4, 2, [2, 2, 2]), on_grid),
        (open3d.KNNSearch(return_distances=True), (POINTS, QUERIES, 2)),
        (open3d.RadiusSearch("L1"), (POINTS, QUERIES, QUERIES[:, 0] / 8)),
        (open3d.FixedRadiusSearch("Linf"), (POINTS, QUERIES, 0.1)),
        (open3d.VoxelPooling(), (POINTS, FEATURES, 0.5)),
        (pointnet2.PointnetSAModule([4, 3], 5, 0.4, 3).eval(), batch),
        (pointnet2.PointnetFPModule([4, 3]).eval(), (QUERIES[None], batch[0], None, batch[1])),
    ]
    return {f"{type(x).__module__}.{type(x).__name__}": (x, inputs) for x, inputs in found}


class Ops(torch.nn.Module):
    def forward(self, *arrays):
        return [x for program in traced_cases.ALL for x in program(*arrays)]


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nft.ContinuousConv(4, 3, 2), nft.SparseConvTranspose(3, 2, 2)

    def forward(self, features, near, voxels):
        return [self.second(self.first(features, near), voxels), near.neighbors.transpose().splits]


def _write_torch(folder):
    torch.manual_seed(0)
    stored = {}
    for name, (layer, inputs) in layers().items():
        with torch.no_grad():
            stored[name] = {"out": layer(*inputs), "layer": layer, "state": layer.state_dict()}
    torch.save(stored, folder / "layers.pt")

    for module, inputs in ((Ops(), tuple(TENSORS)), (Layers(), (FEATURES, *neighborhoods()))):
        name = type(module).__name__.lower()
        torch.save([x.detach() for x in module(*inputs)], folder / f"{name}_out.pt")
        exported = torch.export.export(module, inputs)
        for node in exported.graph.nodes:
            node.meta.pop("stack_trace", None)  # which holds this machine's paths
        torch.export.save(exported, folder / f"{name}.pt2")


def _write_indexes(folder):
    sources = ARRAYS[0].astype(float), POINTS, nf.asarray(ARRAYS[0])
    indexes = [nf.SpatialIndex(x, point_splits=s) for x in sources for s in (None, [0, 9, 20])]
    (folder / "indexes.pickle").write_bytes(pickle.dumps(indexes))


def _write_jax(folder):
    import jax

    def program(*arrays):
        return [x for case in JAX_PROGRAMS for x in case(*arrays)]

    jax.config.update("jax_traceback_in_locations_limit", 0)
    targets = [f"nearfield_{name}" for name in nf.jax._tracer.TRACER.primitives]
    allowed = list(map(jax.export.DisabledSafetyCheck.custom_call, targets))
    exported = jax.export.export(jax.jit(program), disabled_checks=allowed)(*ARRAYS)
    (folder / "ops.jax").write_bytes(exported.serialize())


if __name__ == "__main__":
    import nearfield.jax

    for write in (_write_torch, _write_indexes, _write_jax):
        write(Path(sys.argv[1]))
