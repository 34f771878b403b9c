"""Answers that students give in chapters 13 to 18, right and nearly right, and other details."""

import pytest
from chapters import code_of

from optlab.lab.exercises.chapter import verdict


def subclass(*lines, beta=0.9):
    body = "".join(f"\n        {line}" for line in lines)
    return f"class Mine(Vote):\n    beta = {beta}\n    def update(self, w, g, t, m):{body}"


VOTES = "m = self.beta * m + (1 - self.beta) * ops.sign(g)"
AVERAGE = "m = self.beta * m + (1 - self.beta) * g"
SIGN = 'return self.lr * ops.sign(m), {"m": m}'
RENAMED = '{k.replace("layer", "encoder"): %s for k, v in saved.items()}'
RULES = '[("output/.*", "lamb"), (".*/bias", "frozen"), (".*", "adam")]'

# (chapter, exercise): (right answers, wrong answers)
ANSWERS = {
    (13, 1): (["4000"], ["3000", "4002", "4"]),
    (13, 2): (["@step", '"@Step"', "step"], ["t", "m", "v", '""']),
    (13, 3): (["32", "31.6", "30"], ["28", "35", "1000", "3.16"]),
    (13, 4): ([RENAMED % "v"], ["saved", RENAMED % "v if v.ndim else 0 * v"]),
    (13, 5): (["0.05", "1/20"], ["20", "0.045", "0.9", "1"]),
    (14, 1): (
        ["dict(learning_rate=0.01, weight_decay=0.01, eps=1e-8)"],
        ["dict(learning_rate=0.01)", "dict(learning_rate=0.01, weight_decay=0.01, eps=1e-7)"],
    ),
    (14, 2): (["3.16e-5", "3.2e-5"], ["1e-3", "0.0316", "1e-6", "3e-5", "0"]),
    (14, 3): (['{"nesterov": True, "lr": 0.01}'], ['{"nesterov": False}', '{"dampening": 0.1}']),
    (14, 4): (["8"], ["7", "9"]),
    (15, 1): (['"hidden.*/weight"', '"hidden[01].weight"'], ['"hidden.*"', '".*/weight"', '"("']),
    (15, 2): (['(".*/bias", "frozen"), ("output/weight", "lamb"), (".*", "adam")'], [RULES]),
    (15, 3): (["695"], ["694", "694.2", "691", "100", "700"]),
    (15, 4): (["2176"], ["1024", "5120", "320"]),
    (15, 5): (['{"Lion", "Momentum"}'], ['["momentum"]', '["momentum", "lion", "lars"]']),
    (16, 1): (["632", "632.3"], ["368", "635", "1000"]),
    (16, 2): (["3.2", "3.16"], ["1", "3", "0.1", "31.6"]),
    (16, 3): (["0.358", "0.36"], ["0.368", "0", "0.122"]),
    (16, 4): (["1.3"], ["1.6", "0.7", "1.31", "0"]),
    (16, 5): (["-127, 25, 0, 3"], ["[-127, 25, 0, 2]", "[-128, 25, 0, 3]", "[-127, 25, 0]"]),
    (17, 1): (['{"Adam", "Lion", "Muon", "Momentum"}'], ['["momentum", "adam", "muon"]']),
    (17, 2): (["19"], ["18", "20", "95"]),
    (17, 3): (["11"], ["10", "12", "4", "11.5"]),
    (17, 4): (["1"], ["0.3", "0.1"]),
    (18, 1): (["0.271", "0.27"], ["0.19", "0.3", "0.729", "0.275"]),
    (18, 2): (
        [subclass(VOTES, 'return self.lr * m / (1 - self.beta**t), {"m": m}')],
        [
            "Vote",
            subclass(VOTES, SIGN),
            subclass(VOTES, "m = m / (1 - self.beta**t)", 'return self.lr * m, {"m": m}'),
        ],
    ),
    (18, 3): (
        [subclass(AVERAGE, SIGN, beta=0.99), subclass(AVERAGE, SIGN, beta=0.95)],
        [
            "Vote",
            subclass(AVERAGE, SIGN, beta=0.5),
            subclass(AVERAGE, 'return self.lr * m, {"m": m}'),
        ],
    ),
    (18, 4): (
        ["lambda w, x: np.abs(x - w).mean() / 2", "lambda w, x: max(w - x, x - w)"],
        [f"lambda w, x: {loss}" for loss in ("(w - x)**2", "np.sign(w - x)", "abs(w - x)**0.5")],
    ),
}


def run(chapter, *fragments):
    """The variables after running, in turn, the cell that holds each fragment."""
    names = {}
    for fragment in fragments:
        exec(next(cell for cell in code_of(chapter) if fragment in cell), names)
    return names


@pytest.mark.parametrize(("chapter", "number"), ANSWERS)
def test_right_answers_pass_and_near_misses_do_not(chapter, number):
    right, wrong = ANSWERS[chapter, number]
    for text in right + wrong:
        said = verdict(code_of(chapter), number, text)
        assert said["correct"] == (text in right), (text, said)


def test_the_checkpoint_is_still_there_when_chapter_13_loads_it_again():
    names = run(13, "import optlab", "def train(", "optlab.save(", "optlab.load(", "optlab.load(")
    assert names["same"]
    assert not any("cleanup" in cell for cell in code_of(13))
    names["folder"].cleanup()
