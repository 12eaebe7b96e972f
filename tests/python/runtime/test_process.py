"""Imports, threads, forks and plugins."""

import multiprocessing
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from checks import check_search, search
from toolchain import run_python

import nearfield as nf
from nearfield import _core


def count_pairs(seed):
    points = np.random.default_rng(seed).random((40_000, 3), np.float32)
    return int(nf.radius_search(points, radius=0.03).counts.sum())


def test_cpu_work_loads_no_framework_and_no_plugin():
    code = """
import sys, numpy, nearfield
nearfield.radius_search(numpy.zeros((2, 3)), radius=1)
print({"torch", "cupy", "jax"} & set(sys.modules))
print("libnearfield_" in open("/proc/self/maps").read())
"""
    assert run_python(code).split() == ["set()", "False"]


def test_a_broken_plugin_says_why(tmp_path):
    library = Path(_core.__file__).parent / "lib" / "libnearfield.so"
    shutil.copy(library, tmp_path)
    (tmp_path / "libnearfield_cuda.so").write_text("not a library")
    code = """
import ctypes, sys
ctypes.CDLL(sys.argv[1])  # the module then uses this copy, and looks for plugins beside it
import nearfield
print(nearfield.devices(), *nearfield.build_info()["backends"].values(), sep="\\n")
"""
    devices, cpu, cuda, sycl = run_python(code, tmp_path / library.name).splitlines()
    assert (devices, cpu) == ("['cpu']", "ok")
    assert cuda.startswith("its plugin does not load: ")
    assert sycl == "this build has no libnearfield_sycl.so"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_the_same_answer(request):
    before = nf.get_num_threads()
    nf.set_num_threads(4)
    request.addfinalizer(lambda: nf.set_num_threads(before))
    expected = count_pairs(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_pairs, [0]).get(timeout=60) == expected


def test_calls_from_many_threads_at_once(device, rng):
    clouds = [rng.random((5000, 3), np.float32) for _ in range(16)]

    def indices(points):
        return search(device, points, radius=0.05).indices.tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(indices, clouds)) == list(map(indices, clouds))


def test_threads_that_share_a_queue_copy_free_and_wait_at_once(any_device):
    def round_trip(number):
        return any_device.get(any_device.put(np.full(4, number)))[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(round_trip, range(20_000))) == list(range(20_000))


def test_calls_release_the_gil(rng):
    points, events = rng.random((300_000, 3), np.float32), []
    points_tensor = nf.asarray(points)

    def work():
        nf.radius_search(points_tensor, radius=0.01)
        events.append("searched")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # so that only a release lets this thread go on
    try:
        worker = threading.Thread(target=work)
        worker.start()
        events.append("went on")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["went on", "searched"]


@pytest.mark.parametrize("size", [100, 20_000])
def test_daemon_threads_inside_a_call_let_the_process_end(size):
    code = f"""
        import threading, time, numpy, nearfield
        points = numpy.random.rand({size}, 3)

        def search():
            while True:
                nearfield.knn(points, k=4)

        for _ in range(3):
            threading.Thread(target=search, daemon=True).start()
        time.sleep(0.1)
        print("done")
    """
    assert run_python(code) == "done\n"


def test_subnormals_are_kept_when_another_library_flushes_them(device):
    torch = pytest.importorskip("torch")
    points = np.float32([[0, 0, 0], [1e-20, 0, 0]])
    options = {"radius": 1e-20, "squared": True, "sort": "index"}
    expected = check_search(device, points, **options)
    torch.set_flush_denormal(True)
    try:
        found = search(device, points, **options)
    finally:
        torch.set_flush_denormal(False)
    assert expected.distances[1] > 0
    np.testing.assert_array_equal(found.distances, expected.distances)


@pytest.mark.parametrize("count", [0, -1, 10**6])
def test_a_bad_number_of_threads_is_refused(count):
    with pytest.raises(ValueError, match=f"set_num_threads: .* got {count}"):
        nf.set_num_threads(count)
