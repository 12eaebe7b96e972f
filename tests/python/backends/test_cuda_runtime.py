"""Graphs, streams that share memory, kinds of memory, several GPUs and one that has failed."""

import numpy as np
import pytest
import torch
from toolchain import needs_cuda, run_python

import nearfield as nf

pytestmark = needs_cuda


def test_a_graph_keeps_what_a_call_took_from_the_host():
    def step(points):
        target = torch.zeros(3000, device="cuda")
        nf.index_set(target, list(range(0, 3000, 2)), 1.5, check=False)
        options = {"point_splits": [0, 70, 200], "check": False}
        return [
            target,
            nf.knn(points, k=4, box=[1, 1, 1], check=False).indices,
            nf.knn(points, k=4, **options).indices,
            nf.farthest_point_sample(points, [5, 9], start=[1, 2], **options),
        ]

    points, graph = torch.rand(200, 3, device="cuda"), torch.cuda.CUDAGraph()
    step(points)
    with torch.cuda.graph(graph):
        results = step(points)
    points.uniform_()
    litter = [np.full(size, -1) for size in range(1, 2000)]  # over the memory that was freed
    graph.replay()
    assert all(map(torch.equal, results, step(points)))
    del litter


def test_another_framework_may_reuse_its_temporary_at_once():
    cupy = pytest.importorskip("cupy")
    points, queries = torch.rand(500, 3, device="cuda"), cupy.random.random((99, 3), "f4")
    expected = nf.knn(points, 2 * queries, k=3).indices.cpu()
    cupy.zeros_like(queries).fill(7)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        found = nf.knn(points, 2 * queries, k=3)
        cupy.empty_like(queries).fill(7)
        assert torch.equal(found.indices.cpu(), expected)


def test_managed_memory_is_on_its_gpu():
    cupy = pytest.importorskip("cupy")
    points = cupy.ndarray((3, 1), "f4", cupy.cuda.malloc_managed(12))
    points[:, 0] = cupy.asarray([0, 5, 1])
    assert nf.knn(points, k=2).indices.tolist() == [[0, 2], [1, 2], [2, 0]]


def test_a_stream_with_few_multiprocessors(rng):
    """Kernels whose blocks wait for each other have to give way there."""
    contexts = pytest.importorskip("torch.cuda.green_contexts")

    def step(points):
        return [
            nf.radius_search(points, radius=0.05, sort="index").indices.cpu(),
            nf.knn(points, k=4).indices.cpu(),
            nf.farthest_point_sample(points, 20).cpu(),
        ]

    points = torch.from_numpy(rng.random((60_000, 3), np.float32))
    context = contexts.GreenContext.create(num_sms=8, device_id=0)
    with torch.cuda.stream(context.Stream()):
        assert all(map(torch.equal, step(points.cuda()), step(points)))


def test_a_failed_device_is_an_error_and_never_zeros():
    message = run_python("""
        import contextlib, os, numpy as np, torch, nearfield as nf
        points = nf.asarray(np.ones((30, 3), np.float32), device="cuda:0")
        with contextlib.suppress(RuntimeError):
            torch._assert_async(torch.zeros(1, device="cuda"))
            torch.cuda.synchronize()
        try:
            nf.knn(points, k=3)
        except RuntimeError as error:
            print(error, flush=True)
        os._exit(0)
    """)
    assert "CUDA failed in" in message
    assert "device-side assert" in message


@pytest.mark.skipif("cuda:1" not in nf.devices(), reason="needs two GPUs")
def test_the_first_call_is_on_a_gpu_that_is_not_current():
    lines = run_python("""
        import torch, nearfield as nf
        points = torch.tensor([[0.0], [5], [1]], device="cuda:1")
        found = nf.knn(points, k=2).indices
        print(found.tolist(), found.device, torch.cuda.current_device(), nf.asarray(points).device)
        try:
            nf.knn(points, points.to("cuda:0"), k=2)
        except ValueError as error:
            print(error)
    """).splitlines()
    assert lines[0] == "[[0, 2], [1, 2], [2, 0]] cuda:1 0 cuda:1"
    assert lines[1].startswith("knn: queries")
