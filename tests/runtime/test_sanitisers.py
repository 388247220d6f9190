"""The C core under AddressSanitizer and UndefinedBehaviorSanitizer."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import textblend

HERE = Path(__file__).parent
SOURCES = HERE.parents[1] / "native/src"


def find_asan():
    if sys.platform == "linux" and shutil.which("gcc"):
        path = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
        if Path(path).is_absolute():
            return path
    if os.environ.get("CI") == "true":
        pytest.fail("CI needs Linux, gcc and libasan")
    pytest.skip("needs Linux, gcc and libasan")


def run(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_kernel_and_fuzz_tests_pass_under_the_sanitisers(tmp_path):
    asan = find_asan()
    package = tmp_path / "textblend"
    shutil.copytree(Path(textblend.__file__).parent, package, ignore=shutil.ignore_patterns("*.so"))
    core = package / "runtime/_core.abi3.so"
    flags = "-std=c11 -Og -g1 -shared -fPIC -Wall -Wextra -Werror -fsanitize=address,undefined"
    sources = [f"-I{SOURCES}", *SOURCES.rglob("*.c"), *package.glob("runtime/binding/*.c")]
    include = sysconfig.get_paths()["include"]
    run(["gcc", *flags.split(), "-fno-sanitize-recover", "-isystem", include, *sources, "-o", core])

    script = (
        "import sys, pytest, textblend.runtime._core as core; print(core.__file__); "
        "sys.exit(pytest.main(['-qs', '--noconftest', '-p', 'no:cacheprovider', *sys.argv[1:]]))"
    )
    environment = os.environ | {
        "LD_PRELOAD": asan,
        "ASAN_OPTIONS": "detect_leaks=0",  # Python does not free everything at exit
        "PYTHONMALLOC": "malloc",  # so that every str has guarded ends
        "PYTHONPATH": str(tmp_path),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    names = "kernels", "ngram_term", "shortlist", "fuzzing", "arrow_interface", "folded_text"
    names += ("row_scans",)
    tests = [HERE / f"test_{name}.py" for name in names]
    only_c = ["-k", "not test_numpy_"]  # those tests never call a C kernel
    output = run([sys.executable, "-c", script, *only_c, *tests], env=environment)
    assert output.startswith(str(core))
