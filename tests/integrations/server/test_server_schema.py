"""Schemathesis makes requests from the OpenAPI description, and checks the answers against it."""

import os
import re
import subprocess
import sys

from serving import serving, toy_model


def test_schemathesis_finds_no_fault(tmp_path):
    with serving(toy_model().abstaining(threshold=0.9), token="s3cret") as client:
        done = subprocess.run(
            [
                *(sys.executable, "-m", "schemathesis.cli", "run", f"{client.url}/openapi.json"),
                *("--checks", "all", "--seed", "0", "--max-examples", "10"),
                *("--phases", "examples,coverage,fuzzing"),
                *("--header", "Authorization: Bearer s3cret"),
            ],
            cwd=tmp_path,
            env=os.environ | {"no_proxy": "*", "PYTHONUTF8": "1"},
            capture_output=True,
            encoding="utf-8",
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Tested: 4\b", done.stdout), done.stdout
