"""Time textblend beside fastText, fasttext-new and model2vec, on the models that are scored."""

from collections.abc import Sequence

from threadpoolctl import threadpool_limits

from benchmarks.common.datasets import TEST_FILE
from benchmarks.common.measuring import hardware, use_one_core
from benchmarks.common.options import make_parser, require_data
from benchmarks.common.tables import publish
from benchmarks.timing.command import command_table
from benchmarks.timing.comparison import comparison_table
from benchmarks.timing.limit import limit_table
from benchmarks.timing.sets import NAMES, train_missing_peers, trained_sets
from benchmarks.timing.threads import threads_table
from textblend.runtime.kernels import available_kernels

ON_ONE_CORE = {"peers": comparison_table, "command": command_table, "limit": limit_table}
TABLES = (*ON_ONE_CORE, "threads")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = make_parser("speed", __doc__, NAMES)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="default: all")
    options = parser.parse_args(arguments)
    require_data(options.data / name / TEST_FILE for name in options.sets)
    if available_kernels() == ("numpy",):
        raise SystemExit("textblend was installed without its C core: there is nothing to time.")
    if not (sets := trained_sets(options.sets, options.data, options.work)):
        raise SystemExit("No set has a finished model.")
    if "peers" in options.only:
        train_missing_peers(sets)
    with threadpool_limits(1):  # idle BLAS threads spin
        threads = threads_table(sets) if "threads" in options.only else None
    conditions = f"{hardware()}; {use_one_core()}"
    tables = [make(sets, conditions) for name, make in ON_ONE_CORE.items() if name in options.only]
    publish(options, *filter(None, [*tables, threads]))


if __name__ == "__main__":
    main()
