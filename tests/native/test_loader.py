"""The C loader against Python's, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import io
import json
import os
import random
import re
from dataclasses import replace
from decimal import Decimal, localcontext
from pathlib import Path

import fuzzing
import numpy as np
import pytest
from native_tools import CORE, ROOT, require, run, seed_files, small_model, write_dictionary
from students import make_model, random_weights

from textblend.errors import ModelFileError
from textblend.inference.loading import open_model
from textblend.runtime import container
from textblend.runtime.model_file import ModelFile
from textblend.tasks import TASKS

CLANG = ["clang", "-std=c11", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
TEXTS = ["", "late", "<b>Refund</b> the é 包 parcel, refund, refund! a.com"]
ARRAYS = [
    *["rows", "block_widths", "biases", "ngram_rows", "token_rows"],
    *["head", "head_bias", "label_scales", "scope"],
]


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    require("clang")
    folder = tmp_path_factory.mktemp("objects")
    flags = ["-Wall", "-Wextra", "-Werror", "-fsanitize-coverage=inline-8bit-counters,pc-table"]
    run(*CLANG, *flags, "-c", *CORE.rglob("*.c"), cwd=folder)
    # Its results must not depend on what an optimiser may do to floats.
    run(*CLANG, *flags, "-O2", "-ffp-contract=fast", "-c", CORE / "loading/products.c", cwd=folder)
    return list(folder.glob("*.o"))


@pytest.fixture(scope="module")
def report(objects, tmp_path_factory):
    """The command that runs report.c."""
    program = tmp_path_factory.mktemp("report") / "report"
    wrapping = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc"
    source = Path(__file__).with_name("report.c")
    run(*CLANG, wrapping, "-I", CORE, source, *objects, "-lm", "-o", program)
    return [program]


@pytest.fixture
def compare(report, tmp_path):
    """Checks that both loaders do the same with some files, and gives C's reasons to refuse."""

    def compare(files, **variables):
        (tmp_path / "texts").write_bytes("".join(f"{text}\n" for text in TEXTS).encode())
        for index, data in enumerate(files):
            (tmp_path / str(index)).write_bytes(data)
        names = map(str, range(len(files)))
        output = io.BytesIO(run(*report, "texts", *names, cwd=tmp_path, env=os.environ | variables))

        def field(dtype=None):
            data = output.read(int.from_bytes(output.read(8), "little"))
            return np.frombuffer(data, dtype) if dtype else data

        reasons = []
        for index, data in enumerate(files):
            reasons.append(field().decode())
            model = in_python(data)
            assert bool(reasons[-1]) == isinstance(model, str), (index, reasons[-1], model)
            if not reasons[-1]:
                assert_is_same_model(field, model)
        assert not output.read()
        return reasons

    return compare


def in_python(data):
    """The table model, or the reason why there is none."""
    try:
        file = ModelFile(*container.unpack(data))
        if file.architecture not in ("cnn", "kim-cnn") or "network" in file.metadata:
            return "another kind"
        return open_model(file, kernel="numpy")
    except ModelFileError as error:
        return str(error)


def assert_is_same_model(field, model):
    labels, rule = model.labels, model.abstention
    kind = [list(TASKS).index(model.task), type(labels[0]) is int, bool(rule), len(labels)]
    assert field("<u4").tolist() == kind
    thresholds = model.thresholds or [rule.threshold if rule else 0] * len(labels)
    for label, threshold in zip(labels, thresholds, strict=True):
        assert field() == str(label).encode(errors="surrogatepass")
        assert field("<f8").item() == threshold
    for name in ARRAYS:
        assert field() == getattr(model.tables, name).tobytes(), name

    # Where huge weights cancel, the outputs depend on the order of the sums.
    arrays = [model.tables.head, model.tables.label_scales, model.tables.head_bias]
    is_tame = max(abs(array).max(initial=0) for array in [*arrays, model.tables.scope]) < 200
    for expected in model.outputs(TEXTS):
        outputs, given = field("<f4"), [labels[index] for index in field("<u4")]
        assert not is_tame or (abs(outputs - expected) < 1e-4 * (1 + abs(expected))).all()
        [decided] = [[]] if model.task == "score" else model.decide(outputs[None])
        assert given == (
            decided if isinstance(decided, list) else [decided] * (decided is not None)
        )


def with_text(data, key, spelt):
    """The file with JSON of any spelling under a key of its metadata."""
    metadata, tensors = container.unpack(data)
    text = json.dumps(metadata | {key: "here"}).replace('"here"', spelt)
    return fuzzing.sealed(text, tensors)


def with_header(data, old, new):
    end = 8 + int.from_bytes(data[:8], "little")
    header = re.sub(old, new, data[8:end], count=1)
    assert header != data[8:end]
    return len(header).to_bytes(8, "little") + header + data[end:]


def test_every_format_opens(compare):
    assert not any(compare(seed_files()))


def test_memory_may_run_short_at_any_step(compare):
    assert not any(compare(seed_files()[-8::2], SHORT_OF_MEMORY="1"))


def test_tables_are_identical_in_every_shape_and_kernel(compare):
    shapes = [
        {"widths": (1, 3), "n_filters": 64, "dim": 32},
        {"widths": (8, 2, 1) * 4, "n_filters": 1, "dim": 1},
        {"widths": (3,), "n_filters": 81, "dim": 3},
    ]
    files = [make_model(random_weights(**shape)).file for shape in shapes]
    # The largest sums, then products that end in a half, and ones that two roundings would change.
    file = small_model(dim=1024).file
    for value, scales in [(-128, (2**-20, 7.9)), (None, (0.5, 2**-9)), (None, (1 / 3, 3 / 2**10))]:
        names = [
            "embedding_scales",
            "table_scales",
            *(["embeddings", "filters.0"] if value else []),
        ]
        pairs = zip(names, [*scales, value, value], strict=False)
        changed = {name: np.full_like(file.tensors[name], fill) for name, fill in pairs}
        files.append(ModelFile(file.metadata, file.tensors | changed))
    file = make_model(random_weights(dim=2)).file
    for scales in [(0.5, 1), (1 / 6, 3), (0.1, 5), (-1e9, 1e9), (1e-40, 1e9)]:
        changed = {name: file.tensors[name] // 16 for name in ("embeddings", "filters.1")}
        for name, scale in zip(["embedding_scales", "table_scales"], scales, strict=True):
            changed[name] = np.full_like(file.tensors[name], scale)
        files.append(ModelFile(file.metadata, file.tensors | changed))
    assert not any(compare([file.to_bytes() for file in files for _ in range(3)]))  # one a kernel


def test_files_with_changed_parts_or_bytes_meet_the_same_fate(compare):
    rng, seeds = random.Random(0), seed_files()
    files = [fuzzing.changed_file(rng.randbytes(rng.choice([6, 8, 12])), seeds) for _ in range(500)]
    for _ in range(250):
        data = bytearray(rng.choice(seeds))
        end = rng.choice([len(data), data.index(b'}"}'), 8 + int.from_bytes(data[:8], "little")])
        data[rng.randrange(end)] = rng.choice([rng.randrange(256), *b'01239 -.e"[{'])
        files.append(fuzzing.resealed(bytes(data)) or bytes(data))
    files += [seeds[0][:size] for size in (0, 1, 9, 10, 100, -1)] + [seeds[0] + b"\0"]
    reasons = compare(files)
    assert reasons.count("") > 60 and len(set(reasons)) > 30


def test_json_is_read_as_python_reads_it(compare):
    largest = 2**1024 - 2**970  # the first whole number that rounds to infinity
    values = [
        *[
            "01",
            "-",
            "-0",
            "+1",
            "1.",
            ".5",
            "1e",
            "1E+2",
            "0x1",
            "NaN",
            "Infinity",
            "nul",
            "truee",
        ],
        *["1e308", "1e309", "-2e308", "1e-999", "0e99999999999", "1e99999999999", "0.01e310"],
        *[f"{largest}.0", f"{largest - 1}.9", f"{largest}0e-1", "9" * 4300, "-" + "9" * 4301],
        *["[1,]", "[,1]", "[1 2]", "[ ]", '{"a"}', '{"a":1,}', "{1:1}", "[}", " \t\r\n1 ", "\f1"],
        *[r'"\x"', r'"\u12"', r'"\u00eG"', r'"\/\b\f"', '"\t"', '"\0"', '"\x7f"', '"]}\\"\\\\"'],
        *("[" * depth + "]" * depth for depth in (31, 32, 10**5)),
    ]
    files = [with_text(seed_files()[0], "note", value) for value in values]
    labels = [
        *[r'["\ud83e\udd86", "\udd86\ud83e", "\ud83e\ud83e\udd86"]', r'["é", "\u00E9", "x"]'],
        *[r'["\u007f\u0080\u07ff\u0800\uffff", "", "\udbff\udfff"]', r'["a", "a\u0000", "a "]'],
        r'["a", "b", "c"], "l\u0061bels": ["the", "last", "counts"]',
    ]
    files += [with_text(seed_files()[0], "labels", spelt) for spelt in labels]
    integers = small_model(labels=[1, 2, 3]).file.to_bytes()
    files += [with_text(integers, "labels", f"[-0, -1, {last}]") for last in ("0", "1", "1.0")]
    assert 15 < compare(files).count("") < 30


def test_the_container_is_read_as_safetensors_reads_it(compare):
    data = seed_files()[0]
    changes = [
        (rb'"head":', rb'"h\\u0065ad" : '),
        (rb'"head":', rb'"head\\u0000":'),
        (rb'"head":', rb'"head_bias":'),
        (rb'"dtype"', rb'"note":[{}],"dtype"'),
        *((rb'"shape":\[', b'"shape":[' + start) for start in (b"-", b"1,", b"%d," % 2**32)),
        (rb'"shape":\[(\d+)', lambda found: b'"shape":[%d' % (int(found[1]) + 2**32)),
        *((rb'"data_offsets":\[0', b'"data_offsets":[' + at) for at in (b"0,0", b"0.0", b"4")),
        *((rb'"textblend"', b'"a":%s,"textblend"' % other) for other in (b'"b"', b"1")),
        *(
            (rb'"textblend"', b'"%s":"","textblend"' % bad)
            for bad in (b"\xc0\x80", b"\xed\xa0\x80")
        ),
        (rb"\} *$", rb',"__metadata__":null}'),
        *((rb"\} *$", b"}" + end) for end in (b"\n\t", b"\0", b"}")),
    ]
    metadata, tensors = container.unpack(data)
    files = [with_header(data, *change) for change in changes]
    for digests in (np.ones(3, np.uint64), np.ones((3, 1), np.uint64), np.ones(3, np.int8)):
        files.append(container.pack(metadata, tensors | {"trained_on": digests}))
    # The hash's padding depends on the size of what it reads.
    small = seed_files()[-4]
    files += [with_text(small, "note", f'"{"x" * size}"') for size in range(64)]
    assert compare(files).count("") == 64 + 5


def test_each_threshold_is_the_nearest_double(compare):
    rng = random.Random(0)
    doubles = [rng.random() * 2.0 ** -rng.choice([0, 9, rng.randrange(1080)]) for _ in range(150)]
    spellings = ["1", "1.0", "100e-2", "0.001E+3", "-0.0", f"0.{'9' * 900}", f"0.{'0' * 999}1e999"]
    with localcontext(prec=1200):
        for double in [0.0, 5e-324, 2.0**-1022 - 5e-324, 0.5 - 2.0**-54, *doubles]:
            half = (Decimal(double) + Decimal(np.nextafter(double, 1))) / 2
            spellings += [repr(double), *map(str, [half, half.next_plus(), half.next_minus()])]
    data = small_model("multi", n_labels=len(spellings)).file.to_bytes()
    assert compare([with_text(data, "thresholds", f"[{','.join(spellings)}]")]) == [""]


def test_the_first_label_wins_a_tie_and_a_threshold_is_compared_in_full(compare):
    files = []
    for task, n_labels in [("single", 4), ("multi", 4), ("multi", 70)]:
        weights = random_weights(widths=(1,), n_filters=1, orders=(), n_labels=n_labels)
        logits = np.resize(np.float32([-200, 0, -200, 0]), n_labels)  # the zeros give one half
        model = make_model(replace(weights, head=weights.head * 0, head_bias=logits), task=task)
        rules = [model.abstaining(threshold=least) for least in (None, 0, 0.5, 0.5 + 1e-12)]
        assert [bool(each.predict("")) for each in rules] == [True, True, True, False]
        files += [each.file.to_bytes() for each in rules]
    assert not any(compare(files))


def test_other_kinds_of_model_are_told_apart(compare):
    files = [path.read_bytes() for path in sorted(ROOT.glob("tests/[ilt]*/*.tblend"))]
    reasons = compare([*files, with_text(seed_files()[0], "network", "{}")])
    assert all("not a table student" in reason for reason in reasons)
    assert {"language model" in reason for reason in reasons} == {True, False}


def test_a_small_file_cannot_ask_for_huge_tables(compare):
    """Each group of one filter is padded to a block, for every token."""
    file = small_model(widths=(8,) * 210, n_filters=1, dim=1, orders=()).file
    pieces = ["[PAD]", "[UNK]", *map(str, range(20_000))]
    longer = {
        "vocabulary": container.pack_vocabulary(pieces),
        "embeddings": np.ones((len(pieces), 1), np.int8),
        "embedding_scales": np.ones(len(pieces), np.float32),
    }
    data = container.pack(file.metadata, file.tensors | longer)
    assert len(data) < 300_000
    assert compare([data]) == ["its tables would exceed 2 GB"]


def test_a_short_run_of_the_fuzzer_finds_no_fault(objects, tmp_path):
    program, corpus = tmp_path / "fuzz", tmp_path / "corpus"
    source = ROOT / "scripts/fuzz_loader.c"
    run(*CLANG, "-fsanitize=fuzzer", "-I", CORE, source, *objects, "-o", program)
    corpus.mkdir()
    for index, data in enumerate(seed_files()):
        (corpus / f"seed-{index}").write_bytes(data)
    dictionary = write_dictionary(tmp_path / "dictionary")
    run(program, corpus, "-seed=1", "-runs=800", f"-dict={dictionary}", cwd=tmp_path)
    assert len(list(corpus.iterdir())) > len(seed_files()) + 20  # each has reached new code
