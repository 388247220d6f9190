"""The programs and npm packages that the JavaScript tests need."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


def _lacking(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def program(*names):
    """The path of the first that is installed. Without any, skip, or fail in CI."""
    return next(filter(None, map(shutil.which, names)), None) or _lacking(names[0])


def installed_file(name):
    """A file of the packages in tests/package.json."""
    program("node")
    path = CHECKOUT / "tests" / "node_modules" / name
    return path if path.exists() else _lacking("`npm ci` in tests")


def fresh_clone(folder):
    """Copy what the npm package and the browser example are built from."""
    for name in "npm", "clang", "wasm-ld":
        program(name)
    built = shutil.ignore_patterns("build", "dist", "node_modules", "LICENSE", "*.tgz", "*.tblend")
    for name in "js", "native", "examples/browser":
        shutil.copytree(CHECKOUT / name, folder / name, ignore=built)
    shutil.copy(CHECKOUT / "LICENSE", folder)
    return folder


def npm(*arguments, cwd, **variables):
    """Run npm without a registry, and return what it printed."""
    command = [program("npm"), *arguments, "--offline", "--no-audit", "--no-update-notifier"]
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
