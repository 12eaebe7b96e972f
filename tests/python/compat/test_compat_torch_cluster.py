import cluster_reference as reference
import pytest
import torch
from clouds import cloud

from nearfield.compat import torch_cluster

BATCH_X = torch.tensor([0] * 3 + [2] * 60 + [3] * 37)
MIXED = torch.tensor([1, 0, 0, 1])
BATCH_Y = torch.tensor([0] * 5 + [1] * 2 + [2] * 13)


@pytest.fixture
def x(rng):
    return torch.tensor(cloud(rng, (100, 3), "lattice", "f4"))


@pytest.fixture
def y(rng):
    return torch.tensor(cloud(rng, (20, 3), "lattice", "f4"))


@pytest.fixture
def run(torch_device):
    def on_device(op, *arguments, **options):
        moved = {id(a): a.to(torch_device) for a in arguments if isinstance(a, torch.Tensor)}
        found = getattr(torch_cluster, op)(*(moved.get(id(a), a) for a in arguments), **options)
        assert found.dtype == torch.int64
        assert found.device == torch_device
        return found.cpu()

    return on_device


@pytest.mark.parametrize("k", [1, 3, 8, 500])
def test_knn(run, x, y, k):
    sets = x, y, k, BATCH_X, BATCH_Y
    assert torch.equal(run("knn", *sets), reference.knn(*sets))
    one_cloud = BATCH_X * 0, BATCH_Y * 0
    assert torch.equal(
        run("knn", x[:, 0], y[:, 0], k), reference.knn(x[:, :1], y[:, :1], k, *one_cloud)
    )

    edges = reference.knn(x, x, k + 1, BATCH_X, BATCH_X)
    assert torch.equal(run("knn_graph", x, k, BATCH_X), edges[:, edges[0] != edges[1]].flip(0))
    assert torch.equal(run("knn_graph", x, k + 1, BATCH_X, True, "target_to_source"), edges)


def test_knn_by_cosine(run, rng):
    x, y = (torch.tensor(rng.standard_normal((size, 5))) for size in (40, 6))
    expected = torch.cosine_similarity(y[:, None], x, dim=-1).topk(3).indices
    assert torch.equal(run("knn", x, y, 3, cosine=True)[1], expected.flatten())


@pytest.mark.parametrize("cap", [0, 2, 32, 2**31 - 1])
@pytest.mark.parametrize("ignore", [False, True])
def test_radius(run, x, y, cap, ignore):
    y[:3] = x[:3]
    sets = x, y, 0.5, BATCH_X, BATCH_Y, cap
    assert torch.equal(
        run("radius", *sets, ignore_same_index=ignore), reference.radius(*sets, ignore)
    )
    edges = reference.radius(x, x, 0.5, BATCH_X, BATCH_X, cap, ignore)
    assert torch.equal(run("radius_graph", x, 0.5, BATCH_X, not ignore, cap), edges.flip(0))


def test_radius_graph_keeps_to_its_cap(run):
    """torch_cluster 1.6.3 gives the last centre three neighbours here."""
    edges = run("radius_graph", torch.arange(4.0), 9.0, max_num_neighbors=2)
    assert edges.tolist() == [[1, 2, 0, 2, 0, 1, 0, 1], [0, 0, 1, 1, 2, 2, 3, 3]]


def test_empty_input(run, x):
    for sets in ((x, x[:0]), (x[:0], x)):
        assert run("knn", *sets, 2).shape == run("radius", *sets, 1.0).shape == (2, 0)
    assert run("fps", x[:0]).shape == (0,)


def test_fps(run, x):
    expected = reference.fps(x, BATCH_X, 0.25)
    assert torch.equal(run("fps", x, BATCH_X, 0.25, False), expected)
    assert torch.equal(run("fps", x, None, 0.25, False, ptr=[0, 3, 63, 100]), expected)
    assert len(run("fps", x[:50], None, 0.3)) == 16
    per_cloud = run("fps", x, BATCH_X, torch.tensor([1, 1, 0.25, 0]))
    assert BATCH_X[per_cloud].tolist() == [0] * 3 + [2] * 15


def test_a_random_start_follows_the_seed(run, x):
    def starts():
        torch.manual_seed(0)
        return [int(run("fps", x, None, 0.01)) for _ in range(4)]

    assert starts() == starts()
    assert len(set(starts())) > 1


def test_nearest(run, x, y):
    batch_y = torch.tensor([0] * 5 + [2] * 2 + [3] * 13)
    assert torch.equal(
        run("nearest", x, y, BATCH_X, batch_y), reference.knn(y, x, 1, batch_y, BATCH_X)[1]
    )


def test_grid_cluster(run):
    pos, size = torch.tensor([[1.0, 1], [12, 10], [3, 9], [3, 3], [9, 4]]), torch.tensor([5.0, 5])
    assert run("grid_cluster", pos, size).tolist() == [0, 5, 3, 0, 1]
    assert run("grid_cluster", pos, size, size * 0, size * 4).tolist() == [0, 12, 5, 0, 1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, y: torch_cluster.nearest(x, y, BATCH_X, BATCH_Y), ValueError, "same clouds"),
        (lambda x, y: torch_cluster.nearest(x, x, BATCH_X.flip(0)), ValueError, "must be sorted"),
        (lambda x, y: torch_cluster.knn_graph(x[:4], 1, MIXED), RuntimeError, "must be sorted"),
        (lambda x, y: torch_cluster.radius_graph(x[:4], 9, MIXED), RuntimeError, "must be sorted"),
        (lambda x, y: torch_cluster.knn(x, y, 1, BATCH_Y), AssertionError, "batch must have shape"),
        (lambda x, y: torch_cluster.fps(x, BATCH_X, batch_size=0), AssertionError, "be positive"),
        (lambda x, y: torch_cluster.nearest(x, y[:, :2]), AssertionError, "must have 3 columns"),
        (lambda x, y: torch_cluster.knn(x, y[:, :2], 1), RuntimeError, "queries must have shape"),
        (lambda x, y: torch_cluster.fps(x, ratio=2), RuntimeError, "ratio must be from 0 to 1"),
        (lambda x, y: torch_cluster.knn_graph(x, 1, flow="up"), AssertionError, "flow must be"),
        (lambda x, y: torch_cluster.graclus_cluster(x, y), NotImplementedError, "no ops on graphs"),
    ],
)
def test_bad_input(x, y, call, error, message):
    with pytest.raises(error, match=message):
        call(x, y)
