"""Files that release 0.1.0 saved with a function for the rate, so that `load` needs `opt=`.

Their rules have other defaults today, and the error's own mend must give the saved optimizer.
"""

import pathlib
import re

import pytest

import optlab

FOLDER = pathlib.Path(__file__).parents[1] / "data" / "released_own_code"
GROUPS = [("(.*/)*b", {"weight_decay": 0.1})]


@pytest.mark.parametrize(
    ("file", "name", "groups", "wrap"),
    [
        ("prodigy", "prodigy", GROUPS, lambda opt: opt),
        ("learner", "mars_lion", None, optlab.Learner),
    ],
)
def test_the_mend_in_the_error_works(file, name, groups, wrap):
    path, opt = (
        FOLDER / f"{file}.safetensors",
        optlab.create(name, lr=lambda t: 0.01, groups=groups),
    )
    with pytest.raises(ValueError, match="follow was 'paper'") as caught:
        optlab.load(path, opt=wrap(opt))
    mended = eval("opt" + re.search(r"\.replace\(.*?\)", str(caught.value))[0])
    assert mended.rule.follow == "paper"
    assert optlab.load(path, opt=wrap(mended))[1]["b"].tolist() == [1, 1]
