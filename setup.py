"""Compile src/*.pyx into llpfast's private extension modules."""

import os
import sysconfig
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

SANITIZE = os.environ.get("LLPFAST_SANITIZE") == "1"
# The kernels are compiled once per instruction set, and llpfast.core.kernels picks one at import.
X86_FLAGS = {
    "_kernels_avx2": ["-mavx2", "-mfma"],
    "_kernels_avx512": ["-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mfma"],
}


class BuildExt(build_ext):
    def build_extensions(self) -> None:
        shared = ["-fopenmp"] if self.has_openmp() else []
        if SANITIZE:
            shared += ["-fsanitize=address,undefined", "-fno-sanitize-recover=undefined"]
        level = ["-O1", "-g"] if SANITIZE else ["-O3", "-g0"]
        for extension in self.extensions:
            extension.extra_compile_args += [*level, "-fno-trapping-math", "-fno-math-errno", *shared]
            extension.extra_link_args += shared
        super().build_extensions()

    def has_openmp(self) -> bool:
        if os.environ.get("LLPFAST_OPENMP") == "0":
            return False
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except CCompilerError:
                self.warn("the compiler has no OpenMP: llpfast will run on one thread")
                return False
        return True


extensions = [
    Extension(
        f"llpfast.{source.stem}",
        [source.as_posix()],
        include_dirs=["src"],
        depends=[header.as_posix() for header in Path("src").glob("*.h")],
        extra_compile_args=list(X86_FLAGS.get(source.stem, [])),
    )
    for source in sorted(Path("src").glob("*.pyx"))
    if source.stem not in X86_FLAGS or sysconfig.get_platform().endswith("x86_64")
]
directives = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "initializedcheck": SANITIZE,
    "wraparound": False,
    "cdivision": True,
}
setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/checked" if SANITIZE else "build/c",
        include_path=["src"],
        compiler_directives=directives,
    ),
    cmdclass={"build_ext": BuildExt},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
