"""Builds the C core. Everything else about the package is in pyproject.toml."""

import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("src/textblend/runtime/core")


class BuildCore(build_ext):
    def build_extension(self, extension):
        msvc = self.compiler.compiler_type == "msvc"
        extension.extra_compile_args = (
            ["/std:c11", "/O2"] if msvc else ["-std=c11", "-O3", "-fvisibility=hidden"]
        )
        extension.libraries = [] if msvc else ["m"]
        super().build_extension(extension)


# Free-threaded Python has no stable ABI to build for, so NumPy predicts there.
HAS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

setup(
    ext_modules=[
        Extension(
            "textblend.runtime._core",
            sources=sorted(path.as_posix() for path in CORE.glob("*.c")),
            depends=sorted(path.as_posix() for path in CORE.glob("*.h")),
            py_limited_api=True,
            optional=True,  # without a compiler, NumPy predicts
        )
    ]
    if HAS_STABLE_ABI
    else [],
    cmdclass={"build_ext": BuildCore},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if HAS_STABLE_ABI else {},
)
