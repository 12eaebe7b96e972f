"""`spconv.pytorch.functional`: sums of tensors on different sites."""

import torch

import nearfield as nf
from nearfield.compat.spconv.pytorch.core import SparseConvTensor, require

__all__ = ["sparse_add", "sparse_add_hash_based"]


def sum_by_group(
    rows: torch.Tensor, groups: torch.Tensor, count: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The sum and the number of each group's rows, without atomics."""
    sizes = torch.bincount(groups, minlength=count)
    ordered = nf.gather(rows, groups.argsort(stable=True))
    return nf.ragged_sum(ordered, torch.nn.functional.pad(sizes.cumsum(0), (1, 0))), sizes


def sparse_add(*tensors: SparseConvTensor) -> SparseConvTensor:
    """The sum on the union of the sites, sorted."""
    first = tensors[0]
    for other in tensors:
        require(
            list(other.spatial_shape) == list(first.spatial_shape)
            and other.batch_size == first.batch_size,
            "sparse_add: tensors must have one spatial_shape and one batch_size",
        )
    sites, groups = torch.cat([x.indices for x in tensors]).unique(dim=0, return_inverse=True)  # type: ignore[no-untyped-call]
    sums, _ = sum_by_group(torch.cat([x.features for x in tensors]), groups, len(sites))
    out = SparseConvTensor(sums, sites, first.spatial_shape, first.batch_size)
    # Stored maps still hold where the sum has the rows of one of its terms.
    same = [x for x in tensors if torch.equal(x.indices, sites)]
    out.indice_dict = same[0].indice_dict if same else {}
    return out


sparse_add_hash_based = sparse_add
