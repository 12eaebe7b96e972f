"""SparseVoxels and its layers."""

import copy
import gc
import io
import pickle
import re
import weakref

import pytest
import torch
from dense_reference import at_sites, dense_conv, distinct_sites, on_grid, reached_sites
from toolchain import needs_cuda, needs_whole_graphs, run_python
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._pytree import tree_map

import nearfield as nf
from nearfield import torch as nft

SHAPE = (8, 7, 9)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    yield
    torch.compiler.reset()


def arrays(rng, rows=150, device="cpu", dtype=torch.float32):
    sites = torch.tensor(distinct_sites(rng, rows, SHAPE), device=device)
    return torch.randn(rows, 3, dtype=dtype).to(device).requires_grad_(), sites


def voxels_of(features, sites, **options):
    return nft.SparseVoxels(features, sites, shape=SHAPE, batch_size=3, **options)


class UNet(torch.nn.Module):
    def __init__(self, capacity=None):
        super().__init__()
        self.stem, self.norm = nft.SubmanifoldConv(3, 4), torch.nn.BatchNorm1d(4)
        self.block = nft.SubmanifoldConv(4, 4)
        self.coarse = torch.nn.Sequential(
            nft.StridedConv(4, 6, 3, stride=2, padding=1, capacity=capacity),
            nft.PerVoxel(torch.nn.LayerNorm(6), torch.nn.GELU()),
            nft.MaxPool(2, capacity=capacity),
            nft.InverseConv(6, 5, 2),
            nft.InverseConv(5, 2, 3),
        )
        self.check = capacity is None

    def on_voxels(self, voxels):
        fine = self.stem(voxels, norm=self.norm, negative_slope=0)
        fine = self.block(fine, residual=fine, negative_slope=0.1)
        return self.coarse(fine).join(fine)

    def forward(self, features, sites):
        return self.on_voxels(voxels_of(features, sites, check=self.check)).features


def with_gradients(network, features, sites):
    out = network(features, sites)
    return out, torch.autograd.grad(out.square().sum(), [features, *network.parameters()])


@pytest.mark.parametrize(
    ("layer", "kind", "window"),
    [
        (nft.SubmanifoldConv, "submanifold", {"kernel_size": (3, 1, 5), "dilation": 2}),
        (nft.StridedConv, "strided", {"kernel_size": (3, 2, 1), "stride": 2, "padding": 1}),
        (nft.TransposedConv, "transposed", {"kernel_size": (2, 3, 1), "stride": (2, 1, 1)}),
    ],
)
def test_a_layer_equals_a_dense_one(torch_device, rng, layer, kind, window):
    features, sites = arrays(rng, dtype=torch.float64)
    module = layer(3, 4, dtype=torch.float64, **window)
    torch.nn.init.normal_(module.bias)
    grid = dense_conv(on_grid(features, sites, SHAPE), module.kernel.flatten(0, 2), kind, **window)
    outputs = sites if kind == "submanifold" else reached_sites(sites, SHAPE, kind, **window)[0]
    expected = at_sites(grid, outputs) + module.bias

    out = module.to(torch_device)(voxels_of(features.to(torch_device), sites.to(torch_device)))

    assert out.coordinates.tolist() == outputs.tolist()
    assert_close(out.features.cpu(), expected)
    assert_close(out.dense().cpu(), on_grid(expected, outputs, grid.shape[2:]))


def test_pooling_equals_dense_pooling(torch_device, rng):
    features, sites = arrays(rng, device=torch_device)
    voxels = voxels_of(features.exp(), sites)
    grid, occupied = voxels.dense(), voxels.apply(torch.ones_like).dense()
    assert_close(nft.MaxPool(2)(voxels).dense(), functional.max_pool3d(grid, 2))
    means = functional.avg_pool3d(grid, 3, 2, 1) / functional.avg_pool3d(occupied, 3, 2, 1)
    assert_close(nft.AvgPool(3, stride=2, padding=1)(voxels).dense(), means.nan_to_num())


def test_dense_has_the_lowest_row_of_a_site_and_no_padding(torch_device):
    sites = torch.tensor([[-1, 0], [1, 2], [1, 2], [0, 0]], dtype=torch.int32, device=torch_device)
    features = torch.arange(1.0, 5, device=torch_device)[:, None].requires_grad_()
    grid = nft.SparseVoxels(features, sites, shape=[3], batch_size=2).dense()
    grid.sum().backward()
    assert grid.tolist() == [[[4, 0, 0]], [[0, 0, 2]]]
    assert features.grad.flatten().tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("training", [True, False])
def test_the_fused_steps_equal_separate_ones(torch_device, rng, training):
    voxels = voxels_of(*arrays(rng, device=torch_device))
    conv, norm = nft.SubmanifoldConv(3, 3), torch.nn.BatchNorm1d(3).train(training)
    for values in (conv.bias, norm.weight, norm.bias, norm.running_mean, norm.running_var):
        torch.nn.init.uniform_(values, 0.5, 2)
    leaves = [voxels.features, conv.to(torch_device).kernel, *norm.to(torch_device).parameters()]

    fused = conv(voxels, norm=norm, residual=voxels, negative_slope=0.2).features
    apart = functional.leaky_relu((conv(voxels).apply(norm) + voxels).features, 0.2)

    found, expected = ([x, *torch.autograd.grad(x.sum(), leaves)] for x in (fused, apart))
    assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_layers_share_maps_and_free_them_without_a_collection(rng, monkeypatch):
    made, make = [], nf.submanifold_map
    monkeypatch.setattr(nf, "submanifold_map", lambda *a, **k: made.append(1) or make(*a, **k))
    features, sites = arrays(rng)
    voxels, network = voxels_of(features, sites), UNet().eval()
    expected = network(features, sites)
    sites.zero_()
    with torch.inference_mode():
        assert torch.equal(network.on_voxels(voxels).features, expected)
    gc.disable()
    try:
        for _ in range(2):
            network.on_voxels(voxels).features.sum().backward()
        alive = weakref.ref(voxels._sites)
        del voxels
        assert alive() is None
    finally:
        gc.enable()
    assert len(made) == 3  # for `expected`, for inference, and for training


@pytest.mark.parametrize("rows", [0, 150])
def test_a_capacity_changes_no_result(torch_device, rng, rows):
    inputs, network, fixed = arrays(rng, rows, torch_device), UNet(), UNet(capacity=200)
    fixed.load_state_dict(network.state_dict())
    found, expected = (with_gradients(x.to(torch_device), *inputs) for x in (fixed, network))
    assert_close(found, expected, rtol=1e-4, atol=1e-5)


def test_dropped_sites_are_counted_once_on_every_way_to_a_result(torch_device, rng):
    voxels = voxels_of(*arrays(rng, device=torch_device))
    down, up = nft.MaxPool(2, capacity=4), nft.InverseConv(3, 3, 2, device=torch_device)
    out = voxels.join(up(down(voxels)) + up(down(voxels)))
    assert (voxels.overflow, out.overflow) == (0, len(nft.MaxPool(2)(voxels).features) - 4)
    assert tree_map(lambda x: x, out).overflow == out.overflow  # as DDP rebuilds its results


@needs_whole_graphs
def test_two_branches_with_one_window_meet_again(rng):
    first, second = (nft.StridedConv(3, 4, 2, capacity=9) for _ in range(2))

    def block(voxels):
        out = first(voxels) + second(voxels)
        return out.features.sum() + out.overflow

    voxels = voxels_of(*arrays(rng))
    expected, options = block(voxels), {"fullgraph": True, "backend": "eager"}
    assert torch.compile(block, **options)(voxels) == expected
    assert (
        torch.func.grad_and_value(lambda x: block(voxels.with_features(x)))(voxels.features)[1]
        == expected
    )
    assert (
        block(torch.compile(voxels_of, **options)(voxels.features, voxels.coordinates)) == expected
    )


@pytest.mark.parametrize("training", [True, False])
@needs_whole_graphs
def test_a_batch_norm_on_new_sites_is_exported_and_then_trained(rng, training):
    network = torch.nn.Sequential(
        nft.SubmanifoldConv(3, 3),
        nft.StridedConv(3, 4, 2),
        nft.PerVoxel(torch.nn.BatchNorm1d(4)),
        nft.MaxPool(2),
        nft.PerVoxel(torch.nn.ReLU(inplace=True)),
    ).train(training)
    voxels = voxels_of(*arrays(rng))
    with torch.no_grad():
        exported = torch.export.export(network, (voxels,)).module()
    found, expected = (x(voxels).features.square().sum() for x in (exported, network))
    assert_close(*([x, *torch.autograd.grad(x, voxels.features)] for x in (found, expected)))


def test_a_residual_has_one_dtype_under_autocast(torch_device, rng):
    voxels = voxels_of(*arrays(rng, device=torch_device))
    conv, norm = (
        nft.SubmanifoldConv(3, 3).to(torch_device),
        torch.nn.BatchNorm1d(3).to(torch_device),
    )
    with torch.autocast(torch_device.type, torch.bfloat16):
        results = [conv(voxels, norm=norm.train(mode), residual=voxels) for mode in (True, False)]
    assert {x.features.dtype for x in results} == {torch.bfloat16}


@pytest.mark.parametrize("autocast", [False, True])
@torch._dynamo.config.patch(error_on_recompile=True)
@needs_whole_graphs
def test_one_compiled_graph_serves_all_sizes(torch_device, rng, autocast):
    network = UNet().to(torch_device)
    compiled = torch.compile(network, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (100, 300):
        inputs = arrays(rng, rows, torch_device)
        with torch.autocast(torch_device.type, torch.bfloat16, enabled=autocast):
            found, expected = (with_gradients(x, *inputs) for x in (compiled, network))
        assert_close(found[0], expected[0], rtol=0, atol=0)
        if not autocast:
            assert_close(found[1], expected[1], rtol=1e-4, atol=1e-4)


@needs_whole_graphs
def test_voxels_cross_the_edges_of_a_graph(rng):
    voxels, down, up = voxels_of(*arrays(rng)), nft.StridedConv(3, 2, 2), nft.InverseConv(2, 3, 2)
    expected = (up(down(voxels)) + voxels).features
    coarse = torch.compile(down, fullgraph=True, backend="aot_eager")(voxels)
    assert torch.equal((up(coarse) + voxels).features, expected)
    fine = torch.compile(up, fullgraph=True, backend="aot_eager")(down(voxels))
    assert torch.equal((fine + voxels).features, expected)


@needs_whole_graphs
def test_an_exported_network_is_saved_and_takes_other_sizes(rng):
    network, rows, file = UNet().eval(), {0: torch.export.Dim.DYNAMIC}, io.BytesIO()
    exported = torch.export.export(network, arrays(rng), dynamic_shapes=(rows, rows))
    torch.export.save(exported, file)
    inputs = arrays(rng, 300)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    assert torch.equal(loaded(*inputs), network(*inputs))


def test_voxels_are_inputs_and_outputs_of_an_export(rng):
    layer = nft.StridedConv(3, 2, 2, capacity=99)
    exported = torch.export.export(layer, (voxels_of(*arrays(rng)),)).module()
    voxels = voxels_of(*arrays(rng))
    assert torch.equal(exported(voxels).dense(), layer(voxels).dense())


def test_copies_and_pickles(rng):
    network, (features, sites) = UNet().eval(), arrays(rng)
    voxels = voxels_of(features.detach(), sites)
    expected = network.on_voxels(voxels).features
    for clone in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        assert torch.equal(clone(network).on_voxels(clone(voxels)).features, expected)


def test_ranks_with_other_voxels_average_their_gradients(tmp_path):
    code = """
        import copy, os, sys, torch, torch.distributed as dist
        from nearfield import torch as nft
        torch.manual_seed(0)
        net = torch.nn.Sequential(
            nft.SubmanifoldConv(2, 3), nft.StridedConv(3, 4, 2), nft.InverseConv(4, 2, 2)
        )
        sites = torch.randint(4, (50, 4), dtype=torch.int32)
        items = [nft.SparseVoxels(torch.rand(n, 2), sites[:n]) for n in (50, 0)]
        alone, rank = copy.deepcopy(net), int(os.fork() == 0)
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", f"file://{sys.argv[1]}", world_size=2, rank=rank)
        shared = torch.nn.parallel.DistributedDataParallel(net)
        for _ in range(2):
            shared(items[rank]).features.square().sum().backward()
            (sum(alone(x).features.square().sum() for x in items) / 2).backward()
        torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (net, alone)))
        dist.barrier()
        print(f"<{rank}>", end="", flush=True)
        os._exit(0 if rank else os.wait()[1])
    """
    assert sorted(re.findall(r"<(\d)>", run_python(code, tmp_path / "store"))) == ["0", "1"]


@needs_cuda
def test_a_cuda_graph_follows_new_voxels(rng):
    network, graph = UNet(capacity=200).cuda().eval(), torch.cuda.CUDAGraph()
    inputs, others = arrays(rng, device="cuda"), arrays(rng, device="cuda")
    with torch.no_grad():
        expected = network(*others)
        with torch.cuda.graph(graph):
            out = network(*inputs)
        for target, source in zip(inputs, others, strict=True):
            target.copy_(source)
    graph.replay()
    assert torch.equal(out, expected)


@needs_cuda
def test_voxels_on_two_streams(rng):
    network, inputs = UNet().cuda().eval().requires_grad_(False), arrays(rng, device="cuda")
    expected, first, second = network(*inputs), torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(first):
        torch.cuda._sleep(200_000_000)
        voxels = voxels_of(*inputs, check=False)
        network.stem(voxels)
    with torch.cuda.stream(second):
        out = network.on_voxels(voxels).features
    torch.cuda.synchronize()
    assert torch.equal(out, expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.with_features(x.features[1:]), ValueError, r"must have shape \(150, C\)"),
        (
            lambda x: nft.SparseVoxels(x.features, x.coordinates.long()),
            TypeError,
            "an int32 tensor",
        ),
        (lambda x: x + voxels_of(x.features, x.coordinates.flip(0)), ValueError, "the same voxels"),
        (lambda x: nft.InverseConv(3, 1, 2)(x), ValueError, "must come from a strided"),
        (lambda x: nft.InverseConv(3, 1, 3)(nft.MaxPool(2)(x)), ValueError, r"kernel_size \(3, 3"),
        (lambda x: nft.MaxPool(2, axes=2)(x), ValueError, "voxels must have 2 axes, got 3"),
        (lambda x: nft.MaxPool(2)(x.features), TypeError, "voxels must be SparseVoxels"),
        (lambda x: nft.SubmanifoldConv(3, 1, 2), ValueError, "kernel_size must be odd"),
        (lambda x: nft.MaxPool(2)(voxels_of(x.features, x.coordinates + 1)), ValueError, "below"),
        (
            lambda x: nft.SparseVoxels(x.features, x.coordinates).dense(),
            ValueError,
            "needs a shape",
        ),
    ],
)
def test_what_is_wrong_is_named(rng, call, error, message):
    with pytest.raises(error, match=message):
        call(voxels_of(*arrays(rng)))
