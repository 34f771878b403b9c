"""A small file or config cannot ask for endless work, and ordinary ones are not held back."""

import errno
import re

import numpy as np
import pytest
from checkpoint_files import parts, refused, rewrite

import optlab
from optlab import cli, config, schedules
from optlab.core import limits
from optlab.core.backtracking import Pattern

PARAMS = {"enc": {"a" * 40: np.ones(2)}, "b": np.ones(2)}
SLOW = [
    "enc/(a*)*c", "enc/(a+)+c", "enc/(a|a)*c", "enc/(a|aa)+c", r"(\w+/?)+bias", "(.*){20}c",
    ".*" * 15 + "c", "enc/(?=(a*)*c).*", "(?i:ENC/(A*)*C)", r"enc/(a*)*\1c", "enc/(a*?)*?c",
    "(?:){999999999}c", "enc/" + "a?" * 40 + "a" * 40, "/(a*)*c",
]  # fmt: skip
BROKEN = ["(" * 5000 + ")" * 5000, "a{99999999999999999999}"]


def saved(path, opt, params=PARAMS):
    optlab.save(path, opt, params, opt.init(params))
    return parts(path)


@pytest.mark.parametrize("pattern", SLOW + BROKEN, ids=lambda text: text[:24])
def test_a_pattern_that_would_hang_is_refused(tmp_path, pattern):
    path, opt = tmp_path / "run", optlab.create("sgd", groups=[("b", {"lr": 0.5})])
    message = "not a regular expression" if pattern in BROKEN else "backtracks"
    contents, arrays = saved(path, opt)
    contents["optimizer"]["groups"][0]["pattern"] = pattern
    rewrite(path, contents, arrays)
    refused(path, message)
    if "a?a?" not in pattern:  # It is slow only on a path that it matches.
        with pytest.raises(ValueError, match=message):
            config.from_config(contents["optimizer"])


@pytest.mark.parametrize("key", ["rules", "update_rules"])
def test_so_is_one_in_a_learner(tmp_path, key):
    learner = optlab.Learner(optlab.create("sgd"), [("b", "no_update")])
    if key == "rules":
        learner = optlab.CompositeLearner(learners={"all": learner}, rules=[(".*", "all")])
    contents, arrays = saved(tmp_path / "run", learner)
    contents["optimizer"][key][0][0] = SLOW[0]
    rewrite(tmp_path / "run", contents, arrays)
    refused(tmp_path / "run", "backtracks")


LAYERS = [f"model/encoder/layers/{i}/self_attention/query_projection" for i in range(40)]
MODEL = {f"{layer}/{name}": np.ones(1) for layer in LAYERS for name in ("kernel", "bias")}


@pytest.mark.parametrize(
    "pattern",
    [
        "(.*/)*bias", "(.*/)?(bias|scale)", r"(\w+/)+bias", ".*layers.*[0-9]+.*attention.*bias",
        "(?!.*bias).*", "(?i).*BIAS", r".*/(\d)\1/.*", r"(\w+/?)+",
        "|".join(f"{x}/.*" for x in LAYERS),
        "|".join(map(re.escape, MODEL)), "|".join(f".*layers/{i}/.*bias" for i in range(200)),
    ],
    ids=lambda text: text[:24],
)  # fmt: skip
def test_ordinary_and_long_patterns_load(tmp_path, pattern):
    opt = optlab.create("sgd", groups=[(pattern, {"lr": 0.5})])
    saved(tmp_path / "run", opt, MODEL)
    assert optlab.load(tmp_path / "run")[0] == opt
    if pattern != r"(\w+/?)+":  # It is quick only on a path that it matches.
        assert config.from_config(config.to_config(opt)) == opt


def test_steps_are_counted_in_full_without_being_taken():
    pattern = Pattern("(a+)+c")
    short, long = (pattern.steps("a" * n, 10**6) for n in (40, 41))
    assert short > 2**40 and long / short == pytest.approx(2) and pattern.work < 50_000
    assert pattern.steps("a" * 40 + "c", 10**6) < 200


@pytest.mark.parametrize(
    ("name", "key"), [("lbfgs", "history_size"), ("muon", "ns_steps"), ("adahessian", "samples")]
)
def test_a_huge_count_is_refused(tmp_path, name, key):
    contents, arrays = saved(tmp_path / "run", optlab.create(name))
    contents["optimizer"]["settings"][key] = 1e7
    rewrite(tmp_path / "run", contents, arrays)
    refused(tmp_path / "run", f"{key} is 10000000.0, past the limit")
    with pytest.raises(ValueError, match="past the limit"):
        config.from_config(contents["optimizer"])


def test_a_long_history_that_the_file_holds_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_COUNT", 10)
    saved(tmp_path / "run", optlab.create("lbfgs", history_size=50))
    assert optlab.load(tmp_path / "run")[0].rule.history_size == 50


def test_a_huge_state_is_not_made_to_find_that_it_is_missing(tmp_path):
    params = {"w": np.ones((100_000, 2), "float16")}
    contents, arrays = saved(tmp_path / "run", optlab.create("shampoo"), params)
    contents["optimizer"]["settings"]["max_size"] = 10**9
    rewrite(tmp_path / "run", contents, arrays)
    with pytest.raises(ValueError, match=r"should have \(100000, 100000\)"):
        optlab.load(tmp_path / "run")


def test_deep_data_is_refused():
    deep, schedule, chain = [], 0.1, 0.1
    for _ in range(5000):
        deep, schedule = [deep], {"name": "warmup", "value": schedule, "steps": 1}
    for _ in range(30):
        chain = {"name": "chained", "value": 0.1, "links": [chain]}
    data = config.to_config(optlab.create("sgd"))
    for read, given in [
        (config.from_config, data | {"settings": {"lr": deep}}),
        (schedules.from_config, schedule),
        (schedules.from_config, chain),
    ]:
        with pytest.raises(ValueError, match="depth limit"):
            read(given)


def test_a_deep_schedule_around_a_plateau_asks_it_once(monkeypatch):
    plateau, calls = schedules.create("plateau", 0.1), []
    schedule = plateau
    for _ in range(12):
        schedule = schedules.create("warmup", schedule, steps=1)
    memory = plateau.init()
    monkeypatch.setattr(type(plateau), "init", lambda self: calls.append(self) or memory)
    assert schedule.init() == memory and len(calls) == 1


def test_no_writer_replaces_a_read_only_file(tmp_path):
    path, link = tmp_path / "kept.png", tmp_path / "link"
    path.write_text("mine")
    path.chmod(0o444)
    link.symlink_to(path)
    for write in (
        lambda: saved(path, optlab.create("sgd")),
        lambda: saved(link, optlab.create("sgd")),
        lambda: optlab.explore("sgd", steps=2).save_html(path),
        lambda: optlab.live(lambda a=1.0: a * np.ones(2), a=(0, 2)).save_html(path),
    ):
        with pytest.raises(PermissionError, match="read-only") as caught:
            write()
        assert caught.value.errno == errno.EACCES
    with pytest.raises(SystemExit):
        cli.main(["run", "sgd", "--steps", "2", "--plot", str(path)])
    assert path.read_text() == "mine" and len(list(tmp_path.iterdir())) == 2
