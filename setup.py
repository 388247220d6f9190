"""Builds the C core. Everything else about the package is in pyproject.toml."""

import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = ["native/include", "native/src"]
FOLDERS = [*CORE, "src/textblend/runtime/binding"]


def files(pattern):
    return sorted(path.as_posix() for folder in FOLDERS for path in Path(folder).rglob(pattern))


class BuildCore(build_ext):
    def build_extension(self, extension):
        msvc = self.compiler.compiler_type == "msvc"
        extension.extra_compile_args = (
            ["/std:c11", "/O2"] if msvc else ["-std=c11", "-O3", "-fvisibility=hidden"]
        )
        extension.libraries = [] if msvc else ["m"]
        super().build_extension(extension)


# Free-threaded Python has no stable ABI, so there the core is built for the one version.
HAS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
FREE_THREADED = ("Py_GIL_DISABLED", "1")  # on Windows, Python's headers do not define it

setup(
    ext_modules=[
        Extension(
            "textblend.runtime._core",
            sources=files("*.c"),
            depends=files("*.h"),
            include_dirs=CORE,
            define_macros=[("Py_LIMITED_API", "0x030B0000") if HAS_STABLE_ABI else FREE_THREADED],
            py_limited_api=HAS_STABLE_ABI,
            optional=True,  # without a compiler, NumPy predicts
        )
    ],
    cmdclass={"build_ext": BuildCore},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if HAS_STABLE_ABI else {},
)
