"""Stand-ins beside a user's checkout. Each test has a mock of one, and a Python of its own."""

import pytest
from toolchain import run_python


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("joins_first", [False, True])
@pytest.mark.parametrize("has_version", [False, True])
def test_modules_are_supplied_within_a_checkout(tmp_path, joins_first, has_version):
    files = {
        "mock/__init__.py": "from .version import __version__",
        "mock/ops/utils.py": "from . import compiled",
        "mock/ops/compiled.py": "raise OSError('built for another PyTorch')",
    }
    write(tmp_path, files | ({"mock/version.py": "__version__ = 'own'"} if has_version else {}))
    code = f"""
        import sys
        from nearfield.compat._install import supplying
        table = {{"mock.ops.compiled": "open3d.contrib", "mock.version": "open3d"}}
        steps = [supplying(table, ["mock.version"]).install, lambda: sys.path.append(sys.argv[1])]
        for step in steps[::{-1 if joins_first else 1}] * 2:
            step()
        assert not {{"mock", "torch", "nearfield.compat.open3d"}} & set(sys.modules)
        import mock.ops.utils
        print(mock.__version__, mock.ops.utils.compiled.subsample.__module__)
    """
    version = "own" if has_version else "0.20.0"
    assert run_python(code, tmp_path).split() == [version, "nearfield.compat.open3d.contrib"]


def test_a_supplied_package_has_its_submodules():
    code = """
        from nearfield.compat._install import supplying
        names = "mock", "mock.subsample", "mock._C"
        supplying(dict.fromkeys(names, "open3d.contrib")).install()
        from mock.subsample import subsample
        import mock
        print(mock.subsample is subsample is mock._C.subsample)
    """
    assert run_python(code) == "True\n"


ML3D = {
    "ml3d/utils.py": "REGISTERED = []",
    "ml3d/datasets.py": """
from open3d.ml.contrib import subsample
from .utils import REGISTERED
REGISTERED.append("data set")
""",
    "ml3d/vis.py": "import open3d; assert not open3d._build_config['BUILD_GUI']",
    "ml3d/torch/__init__.py": "from . import pipelines, models",
    "ml3d/torch/pipelines.py": "from open3d.visualization.tensorboard_plugin import summary",
    "ml3d/torch/models.py": """
from open3d.ml.torch.ops import nms
from ..utils import REGISTERED
REGISTERED.append("model")
""",
    "ml3d/torch/dataloaders.py": "",
    "ml3d/torch/modules.py": "",
}


@pytest.mark.parametrize("first", ["open3d.ml.torch", "ml3d.torch"])
def test_open3d_ml_is_reached_through_open3d(tmp_path, monkeypatch, first):
    write(tmp_path, ML3D)
    monkeypatch.setenv("OPEN3D_ML_ROOT", str(tmp_path))
    code = f"""
        import sys, nearfield.compat
        nearfield.compat.install("open3d")
        import open3d.ml
        assert not {{"ml3d", "torch"}} & set(sys.modules)
        import {first}
        print(*open3d.ml.utils.REGISTERED, sep=",")
        from open3d.ml.torch.models import nms
        from open3d.ml import datasets, vis
        import ml3d
        assert (datasets, vis) == (ml3d.datasets, ml3d.vis)
        for name in ("models", "pipelines", "dataloaders", "modules"):
            assert getattr(open3d.ml.torch, name) is sys.modules["ml3d.torch." + name]
    """
    assert run_python(code) == "model,data set\n"


def test_open3d_ml_may_join_the_path_later(tmp_path):
    write(tmp_path, ML3D | {"ml3d/vis.py": "import some_dependency"})
    code = """
        import sys, nearfield.compat, pytest
        nearfield.compat.install("open3d")
        import open3d.ml
        assert not hasattr(open3d.ml, "utils")
        sys.path.append(sys.argv[1])
        with pytest.raises(ModuleNotFoundError, match="some_dependency"):
            open3d.ml.vis
        print(open3d.ml.utils.REGISTERED)
    """
    assert run_python(code, tmp_path) == "['data set']\n"
