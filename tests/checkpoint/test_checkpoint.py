"""Saving and loading: exact resumption, trees, dtypes and backends."""

import pickle
import re
import sys
import tracemalloc

import jax
import numpy as np
import pytest
import torch
from checkpoint_files import assert_same_bits, through_file
from helpers import BACKENDS, OPTIMIZERS, assert_close, assert_identical, on, random_tree, train

import optlab
from optlab import cli, schedules
from optlab.dialects import LIBRARIES
from optlab.dialects.catalog import example

pytestmark = pytest.mark.filterwarnings("error")
SHAPES = {"weight": (4, 3), "bias": (3,)}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # Hundreds of flushes are slow.
    return tmp_path / "run.safetensors"


@pytest.mark.parametrize("opt", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_every_rule_resumes_bit_for_bit_when_cut_at_every_step(path, opt):
    params = random_tree(0, SHAPES)
    whole = by_file = by_pickle = (params, opt.init(params))
    for _ in range(6):
        whole = train(opt, *whole, 1)
        by_file = train(*through_file(path, opt, *by_file), 1)
        copy = opt if "weight_decay=Function" in repr(opt) else pickle.loads(pickle.dumps(opt))
        by_pickle = train(copy, *pickle.loads(pickle.dumps(by_pickle)), 1)
    assert_identical(by_file, whole)
    assert_identical(by_pickle, whole)


@pytest.mark.parametrize("opt", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_every_rule_moves_between_backends(path, opt):
    # A square matrix has statistics of full rank, on which eigenbasis rules agree.
    params = random_tree(0, {"weight": (3, 3)})
    run = opt, *train(opt, params, opt.init(params), 3)
    expected = train(*run, 3)[0]
    for backend in ("jax", "torch"):
        run = through_file(path, *run, backend)
        # Bit for bit what a state dict gives, types included, which is known to resume exactly.
        assert_same_bits(run[2], opt.load_state_dict(opt.state_dict(run[2]), run[1]))
        assert_same_bits(through_file(path, *run)[1:], run[1:])
    assert_close(train(*run, 3)[0], expected, 1e-9)


@pytest.mark.parametrize("backend", ["torch", "jax"])
@pytest.mark.parametrize("name", ["plateau", "wrapped", "noisy_sgd"])
def test_resuming_on_a_framework_is_bit_for_bit(path, backend, name):
    opt, params = OPTIMIZERS[name], on(backend, random_tree(0, {"weight": (4, 3)}))
    run = opt, *train(opt, params, opt.init(params), 4)
    assert_same_bits(train(*through_file(path, *run), 3), train(*run, 3))


@pytest.mark.parametrize("like", LIBRARIES)
def test_every_dialects_optimizer_is_rebuilt(path, like):
    params = random_tree(0, SHAPES)
    for name in optlab.list_optimizers(like=like):
        opt = example(name, like=like)
        loaded = through_file(path, opt, params, opt.init(params))[0]
        assert (loaded, loaded.label) == (opt, opt.label)


def test_a_warm_up_resumes_where_it_stopped(path):
    rate = schedules.create("linear", 0.25, steps=6, end=1.0)
    opt, w, g = optlab.create("sgd", lr=rate), np.zeros(1), np.ones(1)
    state = opt.step(w, g, opt.step(w, g, opt.init(w))[1])[1]
    opt, _, state = through_file(path, opt, w, state)
    for expected in (0.5, 0.625, 0.75):
        moved, state = opt.step(w, g, state)
        assert moved == pytest.approx(-expected)


def test_a_missing_backend_points_to_numpy(path, monkeypatch):
    opt, w = optlab.create("sgd"), on("torch", np.ones(1))
    optlab.save(path, opt, w, opt.init(w))
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModuleNotFoundError, match=r"backend='numpy'.*pip install torch"):
        optlab.load(path)
    assert optlab.load(path, backend="numpy")[1] == 1


class Leaky(optlab.Rule):
    lr = 0.1

    def init(self, w):
        return {"m": np.zeros(len(w)) + w[0].item()}  # No stand-in could do this.

    def update(self, w, g, t, m):
        return self.lr * m, {"m": m / 2 + g}


@pytest.mark.parametrize(
    ("opt", "code"),
    [
        (optlab.create(Leaky), "Leaky"),
        (optlab.create("adam", lr=lambda s: 1 / (s + 1)), "<lambda>"),
    ],
)
def test_a_readers_code_is_asked_for(path, opt, code):
    params = {"w": np.ones(2)}
    run = opt, *train(opt, params, opt.init(params), 2)
    optlab.save(path, *run)
    with pytest.raises(ValueError, match=rf"your own \({code}\).*opt=opt"):
        optlab.load(path)
    assert code in optlab.inspect(path).optimizer
    assert_identical(train(*optlab.load(path, opt=opt), 2), train(*run, 2))


def _tenth(step):
    return 0.1


def test_another_optimizer_does_not_pass_in_silence(path):
    opt, w = optlab.create("momentum", lr=lambda step: 0.1), np.ones(2)
    optlab.save(path, opt, w, opt.init(w))
    with pytest.raises(ValueError, match=r"momentum was 0.9 and is 0.5.*replace\(momentum=0.9\)"):
        optlab.load(path, opt=opt.replace(momentum=0.5))
    with pytest.raises(ValueError, match=r"the next lr was 0.1 and is 0.2"):
        optlab.load(path, opt=opt.replace(lr=lambda step: 0.2))
    for other, message in [
        ("lion", "rule was 'momentum' and is 'lion'.*force=True"),
        ("adam", r"it lacks \['v'\]"),
        ("sgd", r"the unknown entries \['m'\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            optlab.load(path, opt=optlab.create(other))
    assert optlab.load(path, opt=opt.replace(lr=_tenth))
    assert optlab.load(path, opt=opt.replace(momentum=0.5), force=True)[0].rule.momentum == 0.5
    assert optlab.load(path, opt=optlab.create("lion"), force=True)[0].name == "lion"


def test_groups_specs_and_the_choice_of_path_are_kept(path):
    plateau = schedules.create("plateau", 0.1, patience=0, threshold=0.9)
    groups = [("weight", {"lr": plateau, "lr_scale": 0.5}), ("kernel", {"frozen": True})]
    opt, params = (
        optlab.create("adafactor", weight_decay=0.1, groups=groups, fused=False),
        random_tree(0),
    )
    spec = optlab.ParameterSpec(factorization=("col", "row"), weight_decay_scale=3)
    run = opt, *train(opt, params, opt.init(params, {"weight": spec}), 3)
    loaded = through_file(path, *run)
    assert loaded[0] == opt and loaded[0].fused is False
    assert_identical(train(*loaded, 3), train(*run, 3))


@pytest.mark.parametrize("backend", BACKENDS)
def test_learners_and_tables_resume(path, backend):
    inner = optlab.Learner(OPTIMIZERS["plateau"], [(re.compile("BIAS", re.I), "no_update")])
    learner = optlab.CompositeLearner(
        {"rows": optlab.sparse.create("adagrad"), "rest": inner},
        [("weight", "rows"), (".*", "rest")],
        ema_decay=schedules.create("linear", 0.5, steps=9, end=0.9),
    )
    params = on(backend, random_tree(0, {"weight": (4, 3), "bias": (3,), "gain": (3,)}))
    run = learner, *train(learner, params, learner.init(params), 2)
    loaded = through_file(path, *run)
    assert type(loaded[0].learners["rows"].optimizer) is optlab.sparse.RowWise
    assert_same_bits(train(*loaded, 2), train(*run, 2))
    assert_close(train(*through_file(path, *run, "numpy"), 2), train(*run, 2))


def test_jax_never_narrows(path):
    opt, w = OPTIMIZERS["plateau"], np.ones(2)
    optlab.save(path, opt, w, opt.init(w))
    with jax.enable_x64(False):
        with pytest.raises(ValueError, match=r"float64.*jax_enable_x64"):
            optlab.load(path, "jax")
        w = w.astype("float32")
        _, params, state = through_file(path, opt, w, opt.init(w), "jax")
        assert_same_bits(state, opt.init(params))
        state = opt.init(w) | {"shared": opt.init(w)["shared"] | {"step": 2**31}}
        with pytest.raises(ValueError, match=r"@step.*jax_enable_x64"):
            through_file(path, opt, w, state, "jax")


def test_torch_parameters_still_want_gradients(path):
    opt, params = optlab.create("sgd"), {"a": torch.nn.Parameter(torch.ones(2)), "b": torch.ones(2)}
    loaded = through_file(path, opt, params, opt.init(params))[1]
    assert [w.requires_grad for w in loaded.values()] == [True, False]


def test_saving_makes_no_copy_and_loading_only_its_result(path):
    opt, params = optlab.create("adamw"), [np.ones(2**18) for _ in range(4)]
    state, size = opt.init(params), 3 * 4 * 8 * 2**18
    through_file(path, opt, params, state)
    tracemalloc.start()
    try:
        optlab.save(path, opt, params, state)
        saving = tracemalloc.get_traced_memory()[1]
        optlab.load(path)
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < 0.02 * size and size < loading < 1.02 * size


def test_inspect_shows_slots_shapes_bytes_and_step(path, capsys):
    opt = optlab.create("adam", lr=[0.3, 0.2, 0.1])
    params = {"<b>\x1b[2J": np.ones((20, 30), "float32")}
    optlab.save(path, opt, *train(opt, params, opt.init(params), 2))
    cli.main(["inspect", str(path)])
    text, summary = capsys.readouterr().out, optlab.inspect(path)
    assert "step 2," in text and "lr = 0.1" in text and "\x1b" not in text
    assert re.search(r"state +<b>\S+/v +\(20, 30\) +float32 +2,400", text)
    assert (summary.step, summary.state["@step"].nbytes) == (2, 8)
    assert "&lt;b&gt;" in summary._repr_html_() and "<b>" not in summary._repr_html_()
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(SystemExit, match="2"):
        cli.main(["inspect", str(path)])
    assert "checksum" in capsys.readouterr().err


def test_a_rule_that_cannot_start_from_stand_ins_is_saved_and_the_cause_logged(path, caplog):
    class Peeking(optlab.Rule):
        def init(self, w):
            return {"m": np.frombuffer(w.tobytes())}

        def update(self, w, g, t, m):
            return g, {"m": m}

    opt, w = optlab.create(Peeking), np.arange(3.0)
    with caplog.at_level("INFO", "optlab.checkpoint"):
        state = through_file(path, opt, w, opt.init(w))[2]
    assert_same_bits(state, opt.init(w))
    assert "stand-ins: AttributeError" in caplog.text
