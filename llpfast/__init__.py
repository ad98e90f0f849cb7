"""Train a classifier of individuals from the known proportions of groups."""

import os
from contextlib import suppress
from importlib import import_module

import lazy_loader

__version__ = "0.2.0"


def _inherited_openmp() -> bool:
    """Whether this process was forked from one that may have used libgomp, whose threads a fork leaves behind."""
    forked_without_exec = 0x40  # Linux's PF_FORKNOEXEC
    with suppress(OSError), open("/proc/self/stat", "rb") as status, open("/proc/self/maps", "rb") as maps:
        flags = int(status.read().rpartition(b")")[2].split()[6])
        return bool(flags & forked_without_exec) and b"libgomp" in maps.read()
    return False


def _load_openmp() -> None:
    """Load the OpenMP runtime with a short spin; it reads the setting once.

    By default its idle threads spin for milliseconds. On a busy machine they then hold the core that their partner
    needs, and a fit can take 50 times as long.
    """
    chosen = {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys()
    if not chosen:
        os.environ["GOMP_SPINCOUNT"] = "10000"
    try:
        import_module("llpfast._runtime")
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{os.path.dirname(__file__)} holds llpfast's sources, but not its compiled extensions. "
            "Run Python from outside the checkout, or install it with `pip install -e .`."
        ) from error
    finally:
        if not chosen:
            del os.environ["GOMP_SPINCOUNT"]


# The only process in which OpenMP is known to work: in a forked child, asking libgomp for threads hangs.
_OPENMP_PROCESS = None if _inherited_openmp() else os.getpid()
_load_openmp()

# The names in __init__.pyi load on first use, so that the command line starts without SciPy or scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
