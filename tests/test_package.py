"""The built wheel and its command line, away from the checkout and with no framework."""

import os
import pathlib
import re
import subprocess
import sys
import zipfile
from importlib.metadata import distributions

import ml_dtypes
import numpy as np
import pytest
from packaging.requirements import Requirement

import optlab

ROOT = pathlib.Path(__file__).parents[1]
EXTRAS = ["torch", "jax", "numba", "sklearn", "jupyterlab"]
WITHOUT_EXTRAS = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS})); "


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def python(installed, tmp_path):
    def run(code, *args):
        env = os.environ | {"PYTHONPATH": str(installed)}
        command = [sys.executable, "-c", code, *args]
        return subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120
        )

    return run


@pytest.fixture
def cli(python):
    return lambda line: python(
        WITHOUT_EXTRAS + "from optlab.cli import main; main()", *line.split()
    )


def test_importing_loads_no_heavy_library(python, installed):
    heavy = "{'torch', 'jax', 'numba', 'matplotlib', 'ipywidgets'} & sys.modules.keys()"
    result = python(
        f"import sys, optlab; optlab.run('adam', steps=1); print(optlab.__file__, {heavy})"
    )
    assert result.stdout.split() == [str(installed / "optlab" / "__init__.py"), "set()"]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="Needs a git checkout.")
def test_an_install_from_a_git_url_has_the_notebooks_and_the_figure(tmp_path):
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    url = ROOT.as_uri().replace("file://", "optlab @ git+file://localhost")
    subprocess.run([*pip, "--target", tmp_path, url], check=True, capture_output=True)
    assert (tmp_path / "optlab" / "notebooks" / "01-rosenbrock.ipynb").exists()
    assert (tmp_path / "optlab" / "viz" / "static" / "explorer.js").exists()


def test_the_base_install_steps_sweeps_and_checkpoints(python):
    result = python(
        WITHOUT_EXTRAS
        + """import numpy as np, optlab
opt, w = optlab.create("adam", lr=0.5), np.ones(300_000, np.float32)
optlab.save("a.safetensors", opt, *opt.step(w, w, opt.init(w)))
grid = optlab.sweep("sgd", "quadratic", steps=50, lr=[0.01, 1])
print(optlab.load("a.safetensors")[1].mean().round(3), *grid.diverged)"""
    )
    assert result.stdout.split() == ["0.5", "False", "True"], result.stderr


AS_IN_A_BROWSER = (
    WITHOUT_EXTRAS + "sys.modules.update(matplotlib=None, ml_dtypes=None)\n"
    "import numpy as np, optlab\n"
)


def test_only_plots_and_bfloat16_need_matplotlib_and_ml_dtypes(python):
    result = python(
        AS_IN_A_BROWSER
        + """from IPython.core.formatters import DisplayFormatter
opt, params = optlab.create("adam", lr=0.5), {"w": np.ones((2, 3), np.float16)}
optlab.save("a.safetensors", opt, *opt.step(params, params, opt.init(params)))
loaded = optlab.load("a.safetensors")
for result in [
    loaded,
    optlab.rearrange(*loaded, rename={"w": "v"}),
    optlab.inspect("a.safetensors"),
    optlab.run("adam", steps=5),
    optlab.diff("adam", "adamw"),
    optlab.check("sgd"),
    optlab.describe("adam"),
    optlab.explore(["adam"], steps=5),
    optlab.live(lambda lr=0.1: optlab.run(optlab.create("sgd", lr=lr), steps=5), lr=(0, 1)),
    optlab.sweep("sgd", "quadratic", steps=5, lr=[0.01, 1]),
]:
    assert DisplayFormatter().format(result)[0]
print(loaded[1]["w"].mean())"""
    )
    assert (result.stdout, result.stderr) == ("0.5\n", "")


def test_what_needs_a_missing_library_names_it(python, tmp_path):
    opt, w = optlab.create("sgd"), np.ones(3, ml_dtypes.bfloat16)
    optlab.save(tmp_path / "half.safetensors", opt, w, opt.init(w))
    result = python(
        AS_IN_A_BROWSER
        + """assert optlab.inspect("half.safetensors").params[""].nbytes == 6
uses = [
    optlab.run("adam", steps=1).plot,
    optlab.diff("adam", "adamw").plot,
    optlab.sweep("sgd", steps=1, lr=[0.01, 1]).plot,
    optlab.explore(["adam"], steps=1).plot,
    lambda: optlab.load("half.safetensors"),
    lambda: optlab.ParameterSpec(dtype="bfloat16"),
]
for sys.platform in ["linux", "emscripten"]:
    for use in uses:
        try:
            use()
        except ModuleNotFoundError as error:
            print(error)"""
    )
    names, lines = ["matplotlib"] * 4 + ["ml_dtypes"] * 2, result.stdout.splitlines()
    assert len(lines) == 12, result.stderr
    for name, here, in_a_browser in zip(names, lines[:6], lines[6:], strict=True):
        assert here.endswith(f"pip install {name}")
        assert f"needs {name}," in in_a_browser and "pip" not in in_a_browser


def test_a_browser_is_not_asked_to_install_what_it_cannot(installed):
    listed = list(map(Requirement, next(distributions(path=[str(installed)])).requires))
    here, in_a_browser = (
        {each.name for each in listed if not each.marker or each.marker.evaluate(where)}
        for where in ({"sys_platform": "linux"}, {"sys_platform": "emscripten"})
    )
    left_out = {name.replace("-", "_") for name in here - in_a_browser}
    assert left_out == {"matplotlib", "ml_dtypes", "platformdirs"}


def test_the_readme_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scope = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S):
        exec(block, scope)
    assert "part at step 1" in capsys.readouterr().out
    assert scope["opt"].state_dict(scope["state"])["@step"] == 2


def test_run_plots(cli, tmp_path):
    assert "adam on Rosenbrock: loss" in cli("run adam rosenbrock --plot out.png").stdout
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_run_takes_hyperparameters_and_problem_options(cli):
    result = cli("run sgd quadratic --steps 1 --start -1 1 --set lr=0.25 --set condition=2")
    assert "(-0.75, 0.5)" in result.stdout


def test_explore_saves_a_page(cli, tmp_path):
    assert cli("explore adam momentum -o page.html").returncode == 0
    assert "<title>adam, momentum on Rosenbrock</title>" in (tmp_path / "page.html").read_text(
        "utf-8"
    )


def test_lab_copies_the_notebooks_and_keeps_edits(cli, tmp_path):
    assert cli("lab --port 8899 mine --copy-only").returncode == 0
    first, *others = sorted((tmp_path / "mine").iterdir())
    assert [p.name for p in (first, *others)] == sorted(
        p.name for p in ROOT.glob("notebooks/*.ipynb")
    )
    first.write_text("my edits")
    others[0].unlink()
    cli("lab mine --copy-only")
    assert first.read_text() == "my edits"
    assert others[0].exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run adma", "Did you mean"),
        ("run adam --set lr=-1", "lr must be"),
        ("run adam --lr 1", "--set lr=0.1"),
        ("run adam --backend torch", "pip install torch"),
        ("run adam mlp", "pip install scikit-learn"),
        ("lab", "pip install jupyterlab"),
        ("explore adam -o missing/page.html", "missing/page.html"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(cli, line, message):
    result = cli(line)
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr
