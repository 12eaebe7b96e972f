"""Too little memory, many calls, many callers, and data loaders."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from toolchain import needs_cuda, run_python

import nearfield as nf

pytestmark = pytest.mark.unsanitized


def test_a_result_past_a_memory_cap_says_its_size_and_the_next_call_works():
    message, count = run_python("""
        import resource, numpy as np, nearfield as nf
        nf.set_num_threads(2)
        points = np.zeros((30_000, 3), np.float32)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, -1))
        try:
            nf.radius_search(points, radius=1)
        except MemoryError as error:
            print(error)
        print(len(nf.radius_search(points[:100], radius=1).indices))
    """).splitlines()
    assert message.startswith("radius_search: ")
    assert "7200000000 bytes" in message
    assert count == "10000"


@needs_cuda
def test_a_result_larger_than_the_gpu_says_its_size_and_the_next_call_works():
    points = nf.asarray(np.zeros((400_000, 3), np.float32), device="cuda:0")
    with pytest.raises(MemoryError, match="1280000000000 bytes"):
        nf.radius_search(points, radius=1)
    assert len(nf.radius_search(points[:100], radius=1).indices) == 10_000


def test_100000_calls_with_errors_among_them_leak_nothing():
    growth = run_python("""
        import contextlib, resource, numpy as np, nearfield as nf
        points = np.random.default_rng(0).random((20, 3), np.float32)
        filters = np.ones((2, 2, 2, 3, 2), np.float32)

        def ten_calls():
            found = nf.radius_search(points.copy(), radius=0.3)
            nf.continuous_conv(points, filters, points, points, found, extent=0.6)
            nf.gather(points, nf.SpatialIndex(points).knn(k=3).indices)
            nf.voxelize(np.from_dlpack(nf.asarray(points)), 0.5)
            with contextlib.suppress(ValueError):
                nf.knn(points, points[:, :2], k=1)
            with contextlib.suppress(IndexError):
                nf.index_get(points, [20])
            with contextlib.suppress(TypeError):
                nf.ball_query(points, points.astype(int), radius=1, nsample=2)

        def resident_after(rounds):
            for _ in range(rounds):
                ten_calls()
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

        before = resident_after(2000)  # Python's own caches fill up first
        print(resident_after(10_000) - before)
    """)
    assert int(growth) < 10_000 * 32  # the least that malloc hands out, once a round


@needs_cuda
def test_100000_calls_with_errors_among_them_leak_no_device_memory():
    points = torch.rand(20, 3, device="cuda")
    before = torch.cuda.memory_allocated()
    for _ in range(25_000):
        nf.radius_search(points, radius=0.3)
        nf.gather(points, nf.knn(points, k=3).indices)
        with pytest.raises(IndexError):
            nf.index_get(points, [20])
    gc.collect()
    assert torch.cuda.memory_allocated() <= before


@needs_cuda
def test_eight_threads_on_streams_of_their_own(rng):
    def search(points):
        return nf.gather(points, nf.knn(points, k=8).indices).cpu()

    def on_own_stream(points):
        with torch.cuda.stream(torch.cuda.Stream()):
            return search(points.cuda())

    clouds = torch.from_numpy(rng.random((32, 20_000, 3), np.float32))
    with ThreadPoolExecutor(8) as pool:
        for points, found in zip(clouds, pool.map(on_own_stream, clouds), strict=True):
            assert torch.equal(found, search(points))


@pytest.mark.slow
def test_more_than_2_to_the_31_nearest_pairs(any_device):
    info = nf.device_info(any_device.name)
    if info["memory"] < 20 << 30 or not (info["is_gpu"] or any_device.name == "cpu"):
        pytest.skip("needs 20 GiB, and tuned kernels")
    points = np.arange(25_000_000, dtype=np.float64)[:, None]
    found = nf.knn(any_device.put(points), k=100, index_dtype="int32", return_distances=False)
    assert any_device.get(found.indices[0]).tolist() == list(range(100))
    assert any_device.get(found.indices[-1]).tolist() == list(range(24_999_999, 24_999_899, -1))


@needs_cuda
@pytest.mark.slow
def test_more_than_2_to_the_31_pairs_in_a_radius():
    if nf.device_info("cuda:0")["memory"] < 20 << 30:
        pytest.skip("needs 20 GiB")
    size = 25_000_000
    points = nf.asarray(np.arange(size, dtype=np.float64)[:, None], device="cuda:0")
    options = {"index_dtype": "int32", "return_distances": False, "sort": "index"}
    found = nf.radius_search(points, radius=50, **options)
    rows = np.arange(size)
    lengths = 1 + np.minimum(rows, 50) + np.minimum(rows[::-1], 50)
    np.testing.assert_array_equal(found.splits.numpy()[1:], lengths.cumsum())
    assert found.indices[-51:].numpy().tolist() == list(range(size - 51, size))


class Neighbourhoods(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, seed):
        points = torch.rand(20_000, 3, generator=torch.Generator().manual_seed(seed))
        centers = points[nf.farthest_point_sample(points, 64)]
        return nf.knn(points, centers, k=8).indices


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers_get_the_same_answers(start):
    data = Neighbourhoods()
    expected = torch.stack([data[i] for i in range(len(data))])
    loader = torch.utils.data.DataLoader(
        data, num_workers=2, multiprocessing_context=start, timeout=120
    )
    assert torch.equal(torch.cat(list(loader)), expected)
