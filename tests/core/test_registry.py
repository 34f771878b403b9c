import inspect

import pytest

import optlab


def test_names_are_filtered_by_wildcards():
    assert optlab.list_optimizers("adam?", exclude_filters=["*p"]) == ["adamw"]
    assert optlab.list_optimizers(["sgd", "lam*"]) == ["lamb", "sgd"]


def test_info():
    adamw, lbfgs, sam = map(optlab.get_optimizer_info, ("AdamW", "lbfgs", "sam"))
    assert adamw.slots == ("m", "v")
    assert adamw.hyperparameters["weight_decay"].default == 0.01
    assert [info.needs_objective for info in (adamw, lbfgs, sam)] == [False, True, True]
    assert [info.second_order for info in (adamw, lbfgs, sam)] == [False, True, False]


@pytest.mark.parametrize("name", optlab.list_optimizers())
def test_every_rule_shows_its_paper_equations_and_running_source(name):
    info, text = optlab.get_optimizer_info(name), optlab.describe(name)._repr_markdown_()
    assert info.paper and info.summary and all(h.doc for h in info.hyperparameters.values())
    assert "$$" in text
    assert inspect.getsource(optlab.create(name).rule.update).splitlines()[-1].strip() in text


def test_a_rule_can_be_given_as_a_class_or_an_instance():
    class Scaled(optlab.Rule):
        lr: float = 0.5
        times: int = optlab.hyper(2, at_least=1)

        def update(self, w, g, t):
            return self.lr * self.times * g, {}

    assert optlab.create(Scaled(times=3), lr=1) == optlab.create(Scaled, lr=1.0, times=3)
    assert repr(optlab.create(Scaled)) == "Scaled(lr=0.5, times=2)"
