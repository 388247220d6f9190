"""The order of the kernels, on processors that are simulated at compile time."""

import platform
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2] / "native/src"
PROGRAM = """
#include <stdio.h>
#include <string.h>
static const char *features;
#define __builtin_cpu_supports(name) (strstr(features, " " name " ") != NULL)
#include "kernels/dispatch.c"
const tb_kernel tb_baseline_kernel = {"baseline"}, tb_avx2_kernel = {"avx2"},
                tb_avx512_kernel = {"avx512"};
int main(int n_arguments, char **arguments) {
    features = arguments[1];
    for (size_t i = 0; tb_kernel_at(i); i++) puts(tb_kernel_at(i)->name);
}
"""
HASWELL = "avx2 fma bmi bmi2"
SKYLAKE = f"{HASWELL} avx512f avx512bw avx512dq avx512vl"


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("gcc"), reason="needs gcc on x86-64"
)
def test_the_quickest_kernel_that_a_processor_runs_comes_last(tmp_path):
    (source := tmp_path / "order.c").write_text(PROGRAM)
    subprocess.run(["gcc", "-I", SOURCES, source, "-o", tmp_path / "order"], check=True)

    def order(features):
        return subprocess.check_output([tmp_path / "order", f" {features} "], text=True).split()

    assert order("avx2") == ["baseline"]
    assert order(HASWELL) == order(f"{HASWELL} avx512f") == ["baseline", "avx2"]
    assert order(SKYLAKE) == ["baseline", "avx512", "avx2"]
    assert order(f"{SKYLAKE} avx512vbmi2") == ["baseline", "avx2", "avx512"]
