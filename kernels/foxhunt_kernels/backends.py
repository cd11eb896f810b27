"""Which back ends this machine has, and which to use."""

import importlib.util

import jax

BACKENDS = ("xla", "triton", "pallas", "numba")
HOPPER_COMPUTE_CAPABILITY = 9


class BackendUnavailableError(RuntimeError):
    """The back end that was asked for does not exist, or cannot run on this machine."""


def has_nvidia_gpu() -> bool:
    return "cuda" in jax.devices()[0].client.platform_version.lower()


def compute_capability() -> float:
    """The generation of the NVIDIA GPU that JAX sees, or 0 if it sees none."""
    return float(getattr(jax.devices()[0], "compute_capability", 0)) if has_nvidia_gpu() else 0


def has_hopper() -> bool:
    """Whether JAX sees an NVIDIA GPU of the Hopper generation or newer."""
    return compute_capability() >= HOPPER_COMPUTE_CAPABILITY


def cores() -> int:
    """How many cores this process may run on, which under Slurm or `taskset` is fewer than the machine has."""
    import numba  # slow to import, and not every back end needs it

    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def _why_unavailable(backend: str) -> str | None:
    """Why `backend` cannot run here and what to do about it, or None if it can."""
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
    """The back end called `name`, or for "auto" the fastest one here. Asking for one that is missing is an error."""
    if name == "auto":
        return "numba" if _why_unavailable("triton") else "triton"
    if reason := _why_unavailable(name):
        raise BackendUnavailableError(f"The back end {name!r} cannot be used: {reason}.")
    return name


def traceable(backend: str) -> str:
    """The back end to use in place of `backend` inside a jitted function.

    XLA on a CPU calls the numba back end's code as "ffi". Pallas only replays, so it gives way to "xla".
    """
    if backend in ("numba", "ffi") and jax.default_backend() == "cpu":
        return "ffi"
    return "triton" if backend == "triton" else "xla"
