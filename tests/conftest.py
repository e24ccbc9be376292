"""Every test sees four CPU devices, strict broadcasting and checked shapes."""

import logging
import os
from pathlib import Path

import jax
import jaxtyping
import numpy as np
import pytest
from hypothesis import settings

from mocode_jax.process import compile_small_loops

jaxtyping.Array = jax.Array | np.ndarray  # JAX takes either, and it is shapes and types of numbers that are checked
jax.config.update("jax_platforms", "cpu")
os.environ.pop("MOCODE_CPU_TUNING", None)
compile_small_loops()  # as the commands do
# Models here are tiny, so compiling is most of the time. These make it four times as fast.
os.environ["XLA_FLAGS"] += " --xla_backend_optimization_level=0"
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    """Tests that build the same program compile it once, and nothing is written to the home folder."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    jax.config.update("jax_compilation_cache_dir", str(shared / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.mktemp("prepared")))
        patch.setenv("JAX_COMPILATION_CACHE_DIR", jax.config.jax_compilation_cache_dir)
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        yield


@pytest.fixture(autouse=True)
def restored_logger():
    """A command points the package's logger at the standard error of the test that ran it."""
    yield
    logger = logging.getLogger("mocode_jax")
    logger.handlers, logger.propagate = [], True


@pytest.fixture
def one_device(monkeypatch):
    first = jax.devices()[:1]
    monkeypatch.setattr(jax, "devices", lambda: first)


@pytest.fixture
def real_data():
    """Finds a file of other people's data, which is not part of the repository."""

    def find(name):
        path = Path(__file__).parents[2] / "shared" / "data" / name
        if not path.exists():
            pytest.skip(f"{name} is not here")
        return path

    return find
