"""A pytest plugin that keeps the run's compiled kernels out of the user's own cache."""

import os
import tempfile


def pytest_configure(config):
    # xdist's workers, the chapters' kernels and every other child inherit the folder.
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ["OPTLAB_CACHE"] = folder.name
