"""The `optlab` command."""

import argparse
import ast
import importlib.util
import io
import os
import pathlib
import shutil
import sys
from collections.abc import Sequence
from typing import Any

import optlab
from optlab.arrays.backend import BACKENDS
from optlab.console import SPELL_OUT
from optlab.errors import check_writable, log, require
from optlab.problems.base import Problem


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE, such as lr=0.1")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError) as error:
        log("cli", "%s is taken as a string: %s", text, error)
        return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="optlab", description=optlab.__doc__)
    parser.add_argument("--version", action="version", version=optlab.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, action: Any, **options: Any) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=action.__doc__, description=action.__doc__, allow_abbrev=False, **options
        )
        added.set_defaults(action=action)
        return added

    lab = command(
        "lab",
        _lab,
        epilog="Other options go to JupyterLab, such as --no-browser or --ServerApp.token abc.",
    )
    lab.add_argument("folder", nargs="?", default="optlab-notebooks", help="default: %(default)s")
    lab.add_argument("--port", help="the port for JupyterLab")
    lab.add_argument("--ip", help="the address for JupyterLab")
    lab.add_argument("--copy-only", action="store_true", help="do not start JupyterLab")

    run = command("run", _run)
    run.add_argument("optimizer")
    run.add_argument("problem", nargs="?", default="rosenbrock")
    run.add_argument(
        "--plot", metavar="FILE", help="save the path and the loss as .png, .svg or .pdf"
    )
    run.add_argument("--backend", choices=BACKENDS)

    explore = command("explore", _explore)
    explore.add_argument("optimizers", nargs="+")
    explore.add_argument("--problem", default="rosenbrock")
    explore.add_argument(
        "-o", "--output", metavar="FILE", default="optlab.html", help="default: %(default)s"
    )

    about = "a hyperparameter (lr=0.1) or an option of the problem (noise=1); can be repeated"
    run.add_argument("--steps", type=int, default=500)
    explore.add_argument("--steps", type=int)
    for each in (run, explore):
        each.add_argument("--start", type=float, nargs=2, metavar=("X", "Y"))
        each.add_argument(
            "--set", type=_assignment, action="append", default=[], metavar="NAME=VALUE", help=about
        )
    command("list", _list)
    command("inspect", _inspect).add_argument("file", help="a file that optlab.save wrote")
    return parser


def _problem_and_hyperparameters(
    args: argparse.Namespace, optimizers: Sequence[str]
) -> tuple[Problem, list[dict[str, Any]]]:
    """The problem, and each optimizer's keywords. A name that both have is the optimizer's."""
    settings, known = dict(args.set), optlab.problem(args.problem).hypers
    if name := min(settings.keys() & {"steps", "backend"}, default=None):
        raise ValueError(f"{name} is not a hyperparameter. Give it as --{name}.")
    options = {k.removeprefix("problem."): settings.pop(k) for k in [*settings] if "problem." in k}
    either = {name: settings.pop(name) for name in known if name in settings}
    takes = [optlab.create(name, **settings).hypers for name in optimizers]
    options = {k: x for k, x in either.items() if not any(k in each for each in takes)} | options
    keywords = [settings | {k: x for k, x in either.items() if k in each} for each in takes]
    return optlab.problem(args.problem, **options), keywords


def _run(args: argparse.Namespace) -> None:
    """Run an optimizer on a problem."""
    problem, (settings,) = _problem_and_hyperparameters(args, [args.optimizer])
    opt = optlab.create(args.optimizer, **settings)
    run = optlab.run(opt, problem, args.steps, args.start, args.backend)
    print(opt)
    print(run)
    if args.plot:
        require("matplotlib")
        from matplotlib.figure import Figure

        kinds = ("loss",) if run.path is None else ("path", "loss")
        figure = Figure(figsize=(5 * len(kinds), 4.4), layout="constrained")
        for ax, kind in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
            run.plot(ax, kind)
        check_writable(args.plot)
        figure.savefig(args.plot, dpi=150, format=pathlib.Path(args.plot).suffix[1:] or "png")
        print(f"Saved {args.plot}")


def _explore(args: argparse.Namespace) -> None:
    """Save the explorer as a page that works offline."""
    from optlab.viz.explore import starting

    problem, keywords = _problem_and_hyperparameters(args, args.optimizers)
    optimizers = [starting(problem, *each) for each in zip(args.optimizers, keywords, strict=True)]
    optlab.explore(optimizers, problem, args.steps, args.start).save_html(args.output)
    print(f"Saved {args.output}. Open it in a browser.")


def _list(args: argparse.Namespace) -> None:
    """List the optimizers and the problems."""
    for name in optlab.list_optimizers():
        print(f"{name:<29}{optlab.get_optimizer_info(name).summary}")
    print(f"\nProblems: {', '.join(optlab.list_problems())}")


def _inspect(args: argparse.Namespace) -> None:
    """Show what a checkpoint holds, and verify its checksums."""
    print(optlab.inspect(args.file))


def _lab(args: argparse.Namespace) -> None:
    """Copy the notebooks to a folder, keeping any that are there, and open them in JupyterLab."""
    package = pathlib.Path(optlab.__file__).parent
    # A wheel holds the notebooks inside the package, and a checkout beside it.
    source = next(
        each / "notebooks" for each in (package, package.parent) if (each / "notebooks").is_dir()
    )
    notebooks, folder = sorted(source.glob("*.ipynb")), pathlib.Path(args.folder)
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in [] if folder.samefile(source) else notebooks:
        target = folder / notebook.name
        if os.path.lexists(target):
            print(f"Kept your {target}")
        else:
            shutil.copyfile(notebook, target)
            print(f"Copied {target}")
    if not args.copy_only:
        require("jupyterlab", "lab")
        from jupyterlab.labapp import LabApp

        args.rest += [f"--{k}={getattr(args, k)}" for k in ("port", "ip") if getattr(args, k)]
        first = f"--LabApp.default_url=/lab/tree/{notebooks[0].name}"
        # Jupyter refuses to run as root unless told to, and containers often have no other user.
        LabApp.launch_instance(
            [f"--ServerApp.root_dir={folder.resolve()}", first, "--allow-root", *args.rest]
        )


def _with_values_attached(words: Sequence[str]) -> list[str]:
    """`--name value` as `--name=value`. argparse would take an unknown option's for the folder."""
    joined: list[str] = []
    for word in words:
        if joined and not word.startswith("-") and _takes_value(joined[-1]):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _takes_value(word: str) -> bool:
    name = word.removeprefix("--")
    if name == word or "=" in name or name in ("", "copy-only", "help"):
        return False
    if "." in name or name in ("port", "ip"):
        return True
    if not importlib.util.find_spec("jupyterlab"):
        return False
    from jupyter_server import serverapp
    from jupyterlab.labapp import LabApp

    return name not in [*LabApp.flags, *serverapp.flags]


def main(argv: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=SPELL_OUT)
    parser, words = _parser(), list(sys.argv[1:] if argv is None else argv)
    args, rest = parser.parse_known_args(
        _with_values_attached(words) if words[:1] == ["lab"] else words
    )
    if rest and args.command != "lab":
        parser.error(
            f"unknown arguments: {' '.join(rest)}. Hyperparameters are given as --set lr=0.1"
        )
    args.rest = rest
    try:
        args.action(args)
    except (ValueError, TypeError, OSError, ModuleNotFoundError) as error:
        parser.exit(2, f"optlab: {error}\n")
