"""Check that the installed textblend has its C core, and that each kernel predicts as recorded.

The core is optional in setup.py, so a wheel builds even where the core does not compile.
"""

import json
import sys
from pathlib import Path

import numpy as np

import textblend
from textblend.runtime.kernels import available_kernels

STORED = Path(__file__).resolve().parents[1] / "tests" / "runtime"


def main() -> None:
    kernels, paths = available_kernels(), sorted(STORED.glob("format*.tblend"))
    if kernels == ("numpy",):
        sys.exit("textblend was built without its C core: see the compiler's messages.")
    if not paths:
        sys.exit(f"{STORED} has no stored models.")
    for path in paths:
        recorded = json.loads(path.with_suffix(".json").read_bytes())
        texts, outputs = recorded.get("texts", recorded), recorded.get("outputs", recorded.values())
        for kernel in kernels:
            found = textblend.load(path, kernel=kernel).outputs(list(texts))
            np.testing.assert_allclose(
                found, list(outputs), atol=1e-5, err_msg=f"{path.name}, {kernel} kernel"
            )
    print(f"{len(paths)} stored models predict as recorded with {', '.join(kernels)}")


if __name__ == "__main__":
    main()
