"""Run the benchmarks and print one Markdown table: python benchmarks/run.py [row ...]

Each row runs in a fresh process, so that its first call and its memory are its own. The exit
status is 1 if a row fails to run or misses its target.
"""

import argparse
import concurrent.futures
import importlib
import importlib.metadata
import multiprocessing
import os
import pathlib
import platform
import re
import sys
import traceback

import measure

HEADINGS = ("Work", "Ours", "Peer", "Its time", "Ratio", "Target", "Verdict")
HEADINGS += ("First call (peer's)", "Peak memory (peer's)")


def discover():
    """Each row's module and its `on`, by name. The files are only read: importing them is slow."""
    mark = re.compile(r'^@(?:measure\.)?row(?:\(on="(\w+)"\))?\ndef (\w+)', re.MULTILINE)
    files = sorted(pathlib.Path(__file__).parent.glob("rows_*.py"))
    return {
        name: (file.stem, on or "cpu")
        for file in files
        for on, name in mark.findall(file.read_text())
    }


def in_new_process(function, *arguments):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as one:
        return one.submit(function, *arguments).result()


def results_of(module, name):
    importlib.import_module(module)
    return list(measure.ROWS[name]())


def duration(seconds):
    if seconds is None:
        return "–"
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def size(count):
    return "–" if count is None else f"{count / 1e6:.0f} MB"


def line(cells):
    return f"| {' | '.join(cells)} |"


def cells_of(result):
    ours, theirs = result.ours, result.theirs
    ratio, target = f"{result.ratio:.3g}× its time", "–"
    if result.faster:
        ratio, target = f"{1 / result.ratio:.1f}× faster", f"{result.faster:g}× faster"
    elif result.at_most:
        target = f"at most {result.at_most:g}×"
    return (
        result.work,
        duration(ours.seconds),
        result.peer,
        duration(theirs.seconds),
        ratio,
        target,
        {True: "met", False: "**missed**", None: "–"}[result.met],
        f"{duration(ours.first)} ({duration(theirs.first)})",
        f"{size(ours.peak)} ({size(theirs.peak)})",
    )


def card(device):
    """The GPU's name. torch's own error says so if there is none."""
    import torch

    torch.zeros(1, device=device)
    return torch.cuda.get_device_name() if device == "cuda" else f"The {device} device"


def machine():
    info = pathlib.Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    installed = {d.name.lower(): d.version for d in importlib.metadata.distributions()}
    libraries = [n for n in ("numpy", "numba", "torch", "jax", "optax") if n in installed]
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}, "
        + ", ".join(f"{name} {installed[name]}" for name in libraries)
    )


def main():
    rows = discover()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of: {', '.join(rows)}; by default, all")
    parser.add_argument("--device", choices=("cpu", "cuda", "mps", "meta"), default="cpu")
    parser.add_argument(
        "--shrink", type=int, default=1, help="divide every axis by this, to try a row quickly"
    )
    options = parser.parse_args()
    os.environ.update(BENCHMARK_DEVICE=options.device, BENCHMARK_SHRINK=str(options.shrink))
    here = "cpu" if options.device == "cpu" else "gpu"
    chosen = options.rows or [name for name, (_, on) in rows.items() if on in (here, "any")]
    if unknown := sorted(set(chosen) - rows.keys()):
        parser.error(f"there is no row {unknown[0]!r}. Choose from: {', '.join(rows)}")
    heading = machine() if here == "cpu" else f"{card(options.device)}, {machine()}"
    print(heading, "", line(HEADINGS), line(["---"] * len(HEADINGS)), sep="\n", flush=True)
    notes, failed = [], False
    for name in chosen:
        try:
            results = in_new_process(results_of, rows[name][0], name)
        except Exception:
            traceback.print_exc()
            results, failed = [], True
            notes.append(f"- The row {name} failed to run.")
        for result in results:
            print(line(cells_of(result)), flush=True)
            notes += [f"- {result.work}: {result.note}"] if result.note else []
            failed |= result.met is False
    print("", *notes, sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
