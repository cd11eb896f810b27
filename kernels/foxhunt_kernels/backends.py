"""Which back ends this machine has, and which to use."""

import importlib.util

import jax

BACKENDS = ("xla", "triton", "pallas", "numba")


class BackendUnavailableError(RuntimeError):
    pass


def has_nvidia_gpu() -> bool:
    return "cuda" in jax.devices()[0].client.platform_version.lower()


def cores() -> int:
    """Those that this process may run on, which under Slurm or `taskset` are fewer than the machine's."""
    import numba

    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def has_hopper() -> bool:
    """Or anything newer."""
    return has_nvidia_gpu() and float(jax.devices()[0].compute_capability) >= 9


def _obstacle(backend: str) -> str | None:
    """Why `backend` cannot run here, with the cure."""
    if backend not in BACKENDS:
        return f"there is no such back end. Choose from auto, {', '.join(BACKENDS)}"
    if backend == "triton" and not has_nvidia_gpu():
        return "JAX sees no NVIDIA GPU. Install the cuda12 or cuda13 extra on a machine that has one, or use auto"
    if backend == "triton" and importlib.util.find_spec("jax_triton") is None:
        return "jax-triton is not installed. Install the cuda12 or cuda13 extra on Python 3.12, or use auto"
    if backend == "pallas" and not has_hopper():
        return "it needs JAX to see an NVIDIA GPU of the Hopper generation or newer. Use auto"
    return None


def choose_backend(name: str = "auto") -> str:
    """The back end called `name`, or for "auto" the fastest that is here. One that is missing is an error."""
    if name == "auto":
        return "numba" if _obstacle("triton") else "triton"
    if obstacle := _obstacle(name):
        raise BackendUnavailableError(f"The back end {name!r} cannot be used: {obstacle}.")
    return name


def traceable(backend: str) -> str:
    """For loops inside a jitted function. XLA on a CPU can call the numba back end's code, and Pallas only replays."""
    if backend in ("numba", "ffi") and jax.default_backend() == "cpu":
        return "ffi"
    return "triton" if backend == "triton" else "xla"
