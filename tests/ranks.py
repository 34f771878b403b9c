"""Run a function in two processes that `torch.distributed` joins over loopback."""

import datetime
import importlib
import os
import pathlib
import pickle
import socket
import subprocess
import sys
import time

WORLD = 2
PATIENCE = 600


def launch(module, function, folder):
    """What `function(rank, world, folder)` of a module in tests/ returns on each rank.

    Each process imports torch afresh, so make one launch check many things.
    """
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": loopback,
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    logs = [folder / f"rank{rank}.log" for rank in range(WORLD)]
    processes = []
    try:
        for rank, log in enumerate(logs):
            with log.open("w") as output:
                command = [sys.executable, __file__, module, function, str(rank), str(folder)]
                processes.append(
                    subprocess.Popen(command, env=environment, stdout=output, stderr=output)
                )
        # One rank's failure would leave the other waiting for it, so the first ends both.
        deadline = time.monotonic() + PATIENCE
        while None in (codes := [process.poll() for process in processes]):
            if any(codes) or time.monotonic() > deadline:
                break
            time.sleep(0.05)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert codes == [0] * WORLD, "\n".join(f"{log.name}:\n{log.read_text()}" for log in logs)
    return [pickle.loads((folder / f"rank{rank}.pickle").read_bytes()) for rank in range(WORLD)]


def _work(module, function, rank, folder):
    import torch.distributed as dist

    rank, folder = int(rank), pathlib.Path(folder)
    dist.init_process_group(
        "gloo",
        init_method=(folder / "rendezvous").as_uri(),
        rank=rank,
        world_size=WORLD,
        timeout=datetime.timedelta(seconds=PATIENCE),
    )
    result = getattr(importlib.import_module(module), function)(rank, WORLD, folder)
    (folder / f"rank{rank}.pickle").write_bytes(pickle.dumps(result))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    _work(*sys.argv[1:])
