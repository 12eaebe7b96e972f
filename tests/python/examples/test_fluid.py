"""examples/fluid"""

import itertools
import os
import re
import socket
import sys

import numpy as np
import pytest
import torch
from checks import assert_close
from PIL import Image
from toolchain import ROOT, needs_cuda, run

import nearfield as nf

EXAMPLE = ROOT / "examples" / "fluid"
sys.path.append(str(EXAMPLE))

import simulate  # noqa: E402
import train  # noqa: E402
from array_network import ArrayNetwork  # noqa: E402
from scenes import Scene, dam_break  # noqa: E402
from torch_network import FluidNetwork  # noqa: E402

# Of positions and velocities in float32, by step.
TOLERANCES = {1: (4e-7, 2e-5), 2: (1e-6, 4e-5), 5: (4e-6, 1e-4), 10: (1e-5, 3e-4), 60: (1e-6, 5e-5)}


@pytest.fixture(autouse=True)
def one_torch_thread():
    """On a busy machine, PyTorch's threads wait for each other far longer than they work."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def golden(shared):
    return dict(np.load(shared / "golden" / "fluid_rollout.npz"))


@pytest.fixture
def published(shared):
    return dict(np.load(shared / "data" / "fluid_weights.npz"))


@pytest.fixture
def random_weights(tmp_path):
    torch.manual_seed(5)
    np.savez(tmp_path / "weights.npz", **FluidNetwork(3).state_dict())
    return str(tmp_path / "weights.npz")


def scene_at(golden, step):
    names = f"pos_{step}", f"vel_{step}", "wall_pos", "wall_normal"
    return Scene(*(np.float32(golden[name]) for name in names))


def assert_matches(state, golden, step):
    for found, name, tolerance in zip(state, ("pos", "vel"), TOLERANCES[step], strict=True):
        np.testing.assert_allclose(found, golden[f"{name}_{step}"], rtol=0, atol=tolerance)


@pytest.mark.parametrize("where", nf.devices())
def test_the_published_network_gives_the_golden_rollout(golden, published, where):
    states = list(itertools.islice(simulate.rollout(published, scene_at(golden, 0), where), 60))
    for step in (1, 2, 5, 10):
        assert_matches(states[step - 1], golden, step)
    # By then the flow is chaotic, and only its averages can be compared.
    positions, velocities = map(np.float64, states[-1])
    energy = np.mean(9.81 * positions[:, 1] + (velocities**2).sum(axis=1) / 2)
    np.testing.assert_allclose(positions.mean(axis=0), golden["centroid"][60], rtol=0, atol=3e-3)
    np.testing.assert_allclose(energy, golden["energy"][60], rtol=0.01)
    assert_matches(next(simulate.rollout(published, scene_at(golden, 59), where)), golden, 60)


def test_one_step_with_every_kernel_set(golden, published, device):
    state = next(ArrayNetwork(published, device.name).rollout(scene_at(golden, 59)))
    assert_matches(state, golden, 60)


def test_both_networks_agree(random_weights, device):
    weights, scene = dict(np.load(random_weights)), dam_break((4, 5, 3))
    found = next(ArrayNetwork(weights, device.name).rollout(scene))
    assert_close(np.array(found), np.array(next(FluidNetwork.from_weights(weights).rollout(scene))))


@torch.no_grad()
def test_a_capacity_that_suffices_changes_nothing(torch_device):
    network = FluidNetwork(3).to(torch_device)
    scene = [torch.tensor(x, device=torch_device) for x in dam_break((4, 5, 3))]
    torch.testing.assert_close(network(*scene, capacity=5000), network(*scene))
    assert not torch.equal(network(*scene, capacity=50)[1], network(*scene)[1])


@needs_cuda
@torch.no_grad()
def test_a_whole_step_replays_in_a_cuda_graph_on_new_coordinates():
    network, graph, capacity = FluidNetwork(32).cuda(), torch.cuda.CUDAGraph(), 100_000
    scene = [torch.tensor(x, device="cuda") for x in dam_break((8, 8, 8))]
    network(*scene, capacity)  # loads the kernels
    with torch.cuda.graph(graph):
        replayed = network(*scene, capacity)
    for _ in range(3):
        scene[0] += 0.01 * torch.randn_like(scene[0])
        scene[1].normal_(std=0.1)
        graph.replay()
        torch.testing.assert_close(replayed, network(*scene, capacity), rtol=0, atol=0)


@pytest.mark.parametrize("where", nf.devices())
def test_it_writes_an_animation(random_weights, tmp_path, capsys, where):
    out, size = tmp_path / "dam.gif", ["--steps", "3", "--block", "4", "5", "3"]
    simulate.main([random_weights, *size, "--device", where, "--out", str(out)])
    assert re.search(r"60 particles .* ms a step", capsys.readouterr().out)
    with Image.open(out) as image:
        assert image.n_frames == 4


def test_a_wrong_file_of_weights_is_named(tmp_path, capsys):
    np.savez(tmp_path / "other.npz", gravity=np.zeros(3))
    for name in ("other.npz", "absent.npz"):
        with pytest.raises(SystemExit):
            simulate.main([str(tmp_path / name)])
        assert f"{name} is no .npz file of the fluid network's" in capsys.readouterr().err


def small_run(weights, checkpoint, steps):
    sizes = ["--scenes", "1", "--frames", "4", "--batch", "2", "--width", "2"]
    return [weights, *sizes, "--checkpoint", str(checkpoint), "--steps", str(steps)]


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_the_held_out_loss_falls_and_a_run_resumes(random_weights, tmp_path, capsys, where):
    def run_until(steps, name, *more):
        train.main([*small_run(random_weights, tmp_path / name, steps), "--device", where, *more])

    run_until(12, "whole.pt")
    before, after = map(float, re.findall(r"held-out loss .*: (.*)", capsys.readouterr().out))
    assert after < 0.7 * before

    run_until(5, "parts.pt")
    run_until(12, "parts.pt", "--resume")
    whole, parts = (torch.load(tmp_path / name)["network"] for name in ("whole.pt", "parts.pt"))
    torch.testing.assert_close(parts, whole, rtol=0, atol=0)


def test_a_checkpoint_that_does_not_fit_is_named(random_weights, tmp_path):
    train.main([*small_run(random_weights, tmp_path / "wider.pt", 1), "--width", "3"])
    (tmp_path / "cut.pt").write_bytes((tmp_path / "wider.pt").read_bytes()[:100])
    for name in ("wider.pt", "cut.pt", "absent.pt"):
        with pytest.raises(SystemExit, match=f"{name} is no checkpoint of a network of this"):
            train.main([*small_run(random_weights, tmp_path / name, 2), "--resume"])


def test_two_processes_give_the_gradients_of_one(random_weights, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", EXAMPLE / "train.py"]
    arguments = small_run(random_weights, tmp_path / "two.pt", 1)
    run(*torchrun, *arguments, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    train.main(small_run(random_weights, tmp_path / "one.pt", 1))

    # After one step, Adam's running mean is a tenth of the gradient.
    one, two = (torch.load(tmp_path / n)["optimizer"]["state"] for n in ("one.pt", "two.pt"))
    assert len(one) == 18
    for key, state in one.items():
        assert state["exp_avg"].any()
        assert_close(two[key]["exp_avg"].numpy(), state["exp_avg"].numpy())
