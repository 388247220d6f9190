"""Fuzz the model loader and the C core, guided by coverage, under ASan and UBSan.

    python scripts/fuzz.py [--seconds 120] [TARGET ...]

It needs Linux, and clang with its sanitiser libraries. The targets `loader` and `core` are
fuzz_loader.c and fuzz_core.c. The others are in tests/runtime/fuzzing.py, and need
`pip install atheris`. Inputs are kept in build/fuzz/TARGET, and a run starts from them. One that
finds a fault is saved as build/fuzz/TARGET-crash-HASH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import warnings
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORE = ROOT / "native/src"
WORK = ROOT / "build/fuzz"
MAX_INPUT_BYTES = {
    "loader": 30_000,
    "core": 800,
    "model_bytes": 30_000,
    "model_structure": 64,
    "text": 800,
}
CLANG = [
    *["clang", "-std=c11", "-O1", "-g", "-fsanitize=address,undefined,fuzzer-no-link"],
    "-fno-sanitize-recover=all",
    "-fno-sanitize-coverage=trace-cmp",  # it would take most of the time
]

sys.path += [str(ROOT / "tests/runtime"), str(ROOT / "tests/native")]


def libfuzzer_arguments(target, seconds):
    from fuzzing import SEEDS
    from native_tools import seed_files

    corpus = WORK / target
    corpus.mkdir(parents=True, exist_ok=True)
    seeds = SEEDS | {"loader": seed_files(), "core": SEEDS["text"]}
    for index, seed in enumerate(seeds[target]):
        (corpus / f"seed-{index}").write_bytes(seed)
    limits = [f"-max_total_time={seconds}", f"-max_len={MAX_INPUT_BYTES[target]}", "-timeout=20"]
    return [corpus, *limits, f"-artifact_prefix={corpus}-", "-print_final_stats=1"]


def run_c(target, arguments, folder):
    sources = [ROOT / f"scripts/fuzz_{target}.c", *CORE.rglob("*.c")]
    program = folder / "fuzz"
    command = [*CLANG, "-fsanitize=fuzzer", "-I", CORE, *sources, "-o", program]
    subprocess.run(command, check=True)
    return subprocess.call([program, *arguments], cwd=folder)


def run_loader(arguments):
    from native_tools import write_dictionary

    folder = WORK / "loader-program"
    folder.mkdir(exist_ok=True)
    dictionary = write_dictionary(folder / "dictionary")
    return run_c("loader", [*arguments, f"-dict={dictionary}"], folder)


def run_core(arguments):
    from fuzzing import twins

    from textblend.runtime.kernels import tokeniser_arguments

    folder = WORK / "core-program"
    folder.mkdir(exist_ok=True)
    for index in range(2):
        pieces, _, _ = tokeniser_arguments(twins(index)[0].student.tokeniser)
        (folder / f"pieces{index}").write_bytes(pieces)
    return run_c("core", arguments, folder)


def run_python(target, arguments):
    import atheris

    package = WORK / "site/textblend"  # a copy, so that the installed core is left alone
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "src/textblend", package, ignore=shutil.ignore_patterns("*.so"))
    flags = ["-shared", "-fPIC", "-isystem", sysconfig.get_paths()["include"]]
    library = package / "runtime/_core.abi3.so"
    sources = [*CORE.rglob("*.c"), *package.glob("runtime/binding/*.c")]
    subprocess.run([*CLANG, *flags, "-I", CORE, *sources, "-o", library], check=True)
    environment = os.environ | {
        "FUZZ_TARGET": target,
        "LD_PRELOAD": str(Path(atheris.path()) / "asan_with_fuzzer.so"),
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0",  # neither says much under Python
        "PYTHONMALLOC": "malloc",  # so that every str has guarded ends
        "PYTHONPATH": os.pathsep.join([str(package.parent), atheris.path()]),
    }
    return subprocess.call([sys.executable, __file__, *arguments], env=environment)


def fuzz(target):
    """What the process that `run_python` starts does."""
    import atheris

    watched = ["fuzzing"] if target == "text" else ["fuzzing", "textblend"]  # and always the C
    with atheris.instrument_imports(include=watched):
        import fuzzing
    assert len(fuzzing.available_kernels()) > 1, "the C core did not load"
    warnings.simplefilter("error", RuntimeWarning)
    atheris.Setup(sys.argv, getattr(fuzzing, target))
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", help=f"default: {' '.join(MAX_INPUT_BYTES)}")
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(MAX_INPUT_BYTES):
        parser.error(f"no target {unknown.pop()}")
    failed = []
    for target in options.targets or MAX_INPUT_BYTES:
        arguments = libfuzzer_arguments(target, options.seconds)
        in_c = {"loader": run_loader, "core": run_core}.get(target)
        if in_c(arguments) if in_c else run_python(target, arguments):
            failed.append(target)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    if "FUZZ_TARGET" in os.environ:
        fuzz(os.environ["FUZZ_TARGET"])
    else:
        main()
