import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.typing import NDArray

import nearfield as nf
from nearfield.cli import main


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def nearfield(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "nearfield", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def write_ply(name: str, points: NDArray[Any]) -> str:
    axes = "".join(f"property double {axis}\n" for axis in "xyz")
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(points)}\n{axes}"
    Path(name).write_bytes(f"{header}end_header\n".encode() + points.astype("<f8").tobytes())
    return name


def waves(side: int) -> NDArray[np.float64]:
    """Centimetres apart, on multiples of 2^-20 so that moving them to UTM is exact."""
    x, y = np.indices((side, side)).reshape(2, -1) / 64
    return np.column_stack([x, y, np.round(np.sin(20 * x) * np.cos(9 * y) * 2**15) / 2**20])


def test_version() -> None:
    done = nearfield("--version")

    assert (done.returncode, done.stdout) == (0, f"nearfield {nf.__version__}\n")


def test_devices_lists_every_device_and_explains_the_rest(
    capsys: pytest.CaptureFixture[str],
) -> None:
    assert main(["devices"]) == 0

    output = capsys.readouterr().out
    for name in nf.devices():
        assert re.search(f"^{name} .*{nf.device_info(name)['kernels']} kernels", output, re.M)
    for state in nf.build_info()["backends"].values():
        assert state == "ok" or state in output


def test_demo_draws_its_own_scene_on_the_best_device_with_numpy_and_matplotlib() -> None:
    absent = ["torch", "scipy", "pyproj", "rich", "laspy", "plyfile", "pypcd4"]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "from nearfield.cli import main; sys.exit(main(['demo']))"
    )

    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )

    assert (done.returncode, done.stderr) == (0, "")
    gpus = [name for name in nf.devices() if nf.device_info(name)["is_gpu"]]
    assert done.stdout.split()[:2] == ["device", [*gpus, "cpu"][0]]
    assert re.search(r"search +[\d,]+ pairs, 4\d\.\d a point, in [\d,.]+ ms", done.stdout)
    red, _, blue = np.moveaxis(imread("nearfield-demo.png"), -1, 0)
    assert (red - blue > 0.3).mean() > 0.02
    assert (blue - red > 0.3).mean() > 0.005


@pytest.mark.parametrize("name", nf.devices())
def test_utm_coordinates_give_the_same_picture(
    name: str, capsys: pytest.CaptureFixture[str]
) -> None:
    for place, corner in {"near": [0, 0, 0], "far": [512_700, 5_403_500, 300]}.items():
        scan = write_ply(f"{place}.ply", waves(60) + corner)
        assert main(["demo", scan, "--device", name, "-o", f"{place}.png"]) == 0

    near, far = re.findall(r"([\d,]+) pairs", capsys.readouterr().out)
    assert near == far
    # The labels of the plan's axes differ, and move the views.
    near, far = (np.histogram(imread(f"{name}.png"), 8)[0] for name in ("near", "far"))
    assert abs(near - far).sum() < 0.05 * near.sum()


def test_radius_option_and_lost_returns() -> None:
    line = np.arange(10)[:, None] * [1, 0, 0]
    scan = write_ply("scan.ply", np.vstack([line, np.zeros((100_000, 3)), [np.nan] * 3]))

    done = nearfield("demo", scan, "--radius", "1.5", "--threads", "1", "--output", "line.PNG")

    assert (done.returncode, done.stderr) == (0, "")
    for expected in ("100,011 points", " 10 used", " 18 pairs", "line.PNG"):
        assert expected in done.stdout


def test_demo_on_a_real_survey(shared: Path, capsys: pytest.CaptureFixture[str]) -> None:
    assert main(["demo", str(shared / "data" / "files" / "autzen_trim.laz")]) == 0

    assert "110,000 points" in capsys.readouterr().out
    assert imread("nearfield-demo.png").std() > 0.1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "COMMAND"),
        ("dmeo", "invalid choice: 'dmeo'"),
        ("demo absent.laz", "absent.laz: No such file"),
        ("demo notes.doc", "notes.doc: the extension"),
        ("demo junk.las", "junk.las: not a valid LAS"),
        ("demo same.ply", "two distinct points, got 1"),
        ("demo --device tpu", "no device 'tpu'; there is cpu"),
        ("demo --device cuda:99", "no device 'cuda:99'"),
        ("demo --radius -1", "--radius: expected a positive number"),
        ("demo --radius nan", "--radius: expected a positive number"),
        ("demo --radius 0,5", "--radius: expected a positive number"),
        ("demo big.ply --radius 1000", "too many for the memory"),
        ("demo --threads 0", "--threads: expected a whole number"),
        ("demo -o absent/a.png", "there is no folder absent"),
        ("demo same.ply -o same.ply", "must end in .png"),
        ("demo --encoding klingon", "--encoding: encoding must be one of"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(arguments, cause, capsys):
    Path("junk.las").write_text("not a scan")
    write_ply("same.ply", np.ones((5, 3)))
    if "big.ply" in arguments:
        write_ply("big.ply", waves(1000))

    with pytest.raises(SystemExit, match=r"^[12]$"):
        sys.exit(main(arguments.split()))

    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(Path().glob("**/*.png"))


def test_the_demo_replaces_its_picture_only_on_request(capsys):
    arguments = ["demo", write_ply("scan.ply", waves(20)), "--device", "cpu"]
    Path("nearfield-demo.png").write_text("mine")

    assert main(arguments) == 1
    output = capsys.readouterr()
    assert (output.out, Path("nearfield-demo.png").read_text()) == ("", "mine")
    assert "--overwrite" in output.err

    assert main([*arguments, "--overwrite"]) == 0
    assert imread("nearfield-demo.png").ndim == 3


def test_a_missing_matplotlib_shows_before_the_work(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)

    assert main(["demo"]) == 1

    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.endswith("pip install 'nearfield[cli]'\n")
