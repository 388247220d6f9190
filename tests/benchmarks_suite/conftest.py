"""Make `benchmarks` importable: it lives in the checkout and is never installed."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
