"""What `optlab lab` takes for its folder, and what it passes to JupyterLab."""

import pytest

from optlab import cli


@pytest.mark.parametrize(
    ("line", "folder", "passed"),
    [
        ("--ServerApp.token abc", "optlab-notebooks", ["--ServerApp.token=abc"]),
        ("--ServerApp.token abc mine", "mine", ["--ServerApp.token=abc"]),
        ("mine --ServerApp.token=abc", "mine", ["--ServerApp.token=abc"]),
        ("--log-level WARN --port 8899", "optlab-notebooks", ["--log-level=WARN", "--port=8899"]),
        ("--no-browser mine", "mine", ["--no-browser"]),
        ("--debug mine --browser firefox", "mine", ["--debug", "--browser=firefox"]),
    ],
)
def test_an_options_value_is_not_the_folder(line, folder, passed, tmp_path, monkeypatch):
    launched, labapp = [], pytest.importorskip("jupyterlab.labapp")
    monkeypatch.setattr(labapp.LabApp, "launch_instance", launched.extend)
    monkeypatch.chdir(tmp_path)
    cli.main(["lab", *line.split()])
    assert [each.name for each in tmp_path.iterdir()] == [folder]
    assert launched[0] == f"--ServerApp.root_dir={tmp_path / folder}" and launched[3:] == passed
