"""Fuzz the model loader and the C core, guided by coverage, under ASan and UBSan.

    python scripts/fuzz.py [--seconds 120] [TARGET ...]

It needs Linux, clang with its sanitiser headers, and `pip install atheris`. The targets are in
tests/runtime/fuzzing.py. Inputs are kept in build/fuzz/TARGET, and a run starts from them. One that
finds a fault is saved as build/fuzz/TARGET-crash-HASH; pass its bytes to the target to repeat it.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import warnings
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build" / "fuzz"
MAX_INPUT_BYTES = {"model_bytes": 30_000, "model_structure": 64, "text": 1500}


def build():
    """Copy the package, so that the instrumented core never replaces the installed one."""
    package = WORK / "site" / "textblend"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "src" / "textblend", package, ignore=shutil.ignore_patterns("*.so"))
    flags = "-std=c11 -O1 -g -shared -fPIC -fsanitize=address,undefined,fuzzer-no-link"
    command = ["clang", *flags.split(), "-fno-sanitize-recover=all"]
    command += ["-isystem", sysconfig.get_paths()["include"], *package.glob("runtime/core/*.c")]
    subprocess.run([*command, "-o", package / "runtime" / "_core.abi3.so"], check=True)
    return package.parent


def fuzz(target, seconds):
    """Runs in a process that has the sanitisers loaded."""
    with atheris.instrument_imports(include=["textblend", "fuzzing"]):
        import fuzzing
    assert len(fuzzing.available_kernels()) > 1, "the C core did not load"
    warnings.simplefilter("error", RuntimeWarning)
    corpus = WORK / target
    corpus.mkdir(exist_ok=True)
    for index, seed in enumerate(fuzzing.SEEDS[target]):
        (corpus / f"seed-{index}").write_bytes(seed)
    options = {
        "max_total_time": seconds,
        "max_len": MAX_INPUT_BYTES[target],
        "len_control": 0,
        "timeout": 20,
        "artifact_prefix": f"{corpus}-",
        "print_final_stats": 1,
    }
    flags = [f"-{name}={value}" for name, value in options.items()]
    atheris.Setup([sys.argv[0], str(corpus), *flags], getattr(fuzzing, target))
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", help=f"default: {' '.join(MAX_INPUT_BYTES)}")
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    parser.add_argument("--instrumented", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(MAX_INPUT_BYTES):
        parser.error(f"no target {unknown.pop()}")
    if arguments.instrumented:
        fuzz(*arguments.targets, arguments.seconds)
        return
    libraries = Path(atheris.path())
    environment = os.environ | {
        "LD_PRELOAD": str(libraries / "asan_with_fuzzer.so"),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python does not free everything at exit
        "PYTHONMALLOC": "malloc",  # so that every str has guarded ends
        "PYTHONPATH": os.pathsep.join(map(str, [build(), ROOT / "tests" / "runtime", libraries])),
    }
    command = [sys.executable, __file__, "--instrumented", f"--seconds={arguments.seconds}"]
    failed = [
        target
        for target in arguments.targets or MAX_INPUT_BYTES
        if subprocess.run([*command, target], env=environment, check=False).returncode
    ]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
