"""The npm package in Node, installed from its packed file into an empty project."""

import json
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from doc_pages import blocks
from integrations.server.serving import toy_model
from npm_packages import CHECKOUT, fresh_clone, installed_file, npm
from package_models import ANSWERS, MODELS, TEXTS, assert_answers_as_python
from runtime.students import make_model

import textblend

PRELUDE = """
import { readFileSync } from "node:fs";
import { load, ModelFileError } from "textblend";
const given = JSON.parse(readFileSync(0, "utf8"));
const failure = (action) =>
    (async () => action())().then(() => null, (error) => `${error.name}: ${error.message}`);
"""


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = fresh_clone(tmp_path_factory.mktemp("checkout")) / "js"
    npm("pack", cwd=folder)
    return folder / f"textblend-{textblend.__version__}.tgz"


@pytest.fixture(scope="module")
def project(packed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text('{"type": "module"}')
    printed = npm("install", packed, cwd=folder, CLANG=str(folder / "no-such-compiler"))
    assert "script" not in printed
    toy_model().save(folder / "tickets.tblend")
    return folder


@pytest.fixture(scope="module")
def node(project):
    def run(*arguments, given=None):
        done = subprocess.run(
            ["node", *arguments], cwd=project, input=json.dumps(given).encode(), capture_output=True
        )
        assert (done.returncode, done.stderr.decode()) == (0, ""), done.stdout.decode()
        return done.stdout.decode()

    return run


@pytest.fixture(scope="module")
def evaluate(project, node):
    """Run the body of an async function in the project, and return its result."""

    def run(body, given=None):
        script = f"{PRELUDE}console.log(JSON.stringify(await (async () => {{ {body} }})()));"
        (project / "script.js").write_text(script, encoding="utf-8")
        return json.loads(node("--expose-gc", "script.js", given=given))

    return run


@pytest.fixture
def address(project):
    handler = partial(SimpleHTTPRequestHandler, directory=project)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_it_is_small_and_needs_nothing_else(packed, project):
    assert packed.stat().st_size < 150_000
    [installed] = (project / "node_modules").glob("[!.]*")
    assert {"LICENSE", "README.md"} <= {path.name for path in installed.iterdir()}


def test_npm_install_builds_and_so_explains_a_missing_toolchain(tmp_path):
    with pytest.raises(AssertionError, match="apt-get install clang lld wasi-libc"):
        npm("install", cwd=fresh_clone(tmp_path) / "js", CLANG=str(tmp_path / "no-such-compiler"))


def test_no_lock_file_names_a_registry():
    for folder in "js", "tests", "examples/browser":
        lock = json.loads((CHECKOUT / folder / "package-lock.json").read_bytes())
        assert not any("://" in each.get("resolved", "") for each in lock["packages"].values())


def test_the_stored_models_predict_as_recorded(project, node):
    script = shutil.copy(CHECKOUT / "scripts" / "check_package.mjs", project)
    assert "predict as recorded" in node(script, CHECKOUT / "tests" / "runtime")


@pytest.mark.parametrize("kind", MODELS)
def test_it_gives_pythons_answers(kind, project, evaluate):
    (model := MODELS[kind]()).save(project / "model.tblend")
    found = evaluate(f'return ({ANSWERS})(await load("model.tblend"), given);', TEXTS)
    assert_answers_as_python(json.loads(found), model)


def test_it_works_in_worker_threads(project, evaluate):
    (project / "worker.js").write_text(f"""
        import {{ parentPort, workerData }} from "node:worker_threads";
        import {{ load }} from "textblend";
        parentPort.postMessage(({ANSWERS})(await load("tickets.tblend"), workerData));
    """)
    body = """
        const { Worker } = await import("node:worker_threads");
        const answer = (resolve) =>
            new Worker("./worker.js", { workerData: given }).on("message", resolve);
        return Promise.all([new Promise(answer), new Promise(answer)]);
    """
    for found in evaluate(body, TEXTS):
        assert_answers_as_python(json.loads(found), toy_model())


def test_integers_too_large_for_a_number_stay_exact(project, evaluate):
    make_model(labels=(labels := [2**53 + 1, 2**53, -3])).save(project / "model.tblend")
    body = 'return (await load("model.tblend")).labels.map((label) => `${typeof label} ${label}`);'
    assert evaluate(body) == [f"bigint {label}" for label in labels]


def test_every_kind_of_source_loads(project, address, evaluate):
    path = shutil.copy(project / "tickets.tblend", project / "a 100% odd #name?.tblend")
    body = """
        const [path, fileUrl, url] = given, bytes = readFileSync(path);
        const { buffer } = Uint8Array.from([1, 2, 3, ...bytes, 4]);
        const shared = new SharedArrayBuffer(bytes.length);
        new Uint8Array(shared).set(bytes);
        const sources = [
            path, fileUrl, new URL(fileUrl), url, new URL(url), fetch(url), new Response(bytes),
            `data:application/octet-stream;base64,${bytes.toString("base64")}`,
            bytes, buffer.slice(3, -1), new DataView(buffer, 3, bytes.length), shared,
            new Blob([bytes]), new File([bytes], "tickets.tblend"),
        ];
        const models = await Promise.all(sources.map(load));
        bytes.fill(0);
        return models.map((model) => model.predict("card"));
    """
    names = [path.name, path.as_uri(), f"{address}tickets.tblend"]
    assert evaluate(body, names) == 14 * ["billing"]


def test_a_model_that_cannot_be_loaded_gets_the_reason(project, address, evaluate):
    data = (project / "tickets.tblend").read_bytes()
    (project / "flipped.tblend").write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    (project / "cut.tblend").write_bytes(data[:-9])
    (project / "empty.tblend").write_bytes(b"")
    reasons = {
        "flipped.tblend": r"open flipped\.tblend: the file is damaged",
        "cut.tblend": r"open cut\.tblend: .* incomplete",
        "empty.tblend": r"open empty\.tblend: the file is empty\.$",
        str(CHECKOUT / "tests/inference/format1-bilstm.tblend"): "open .* not a table student",
        address: r"open http\S+: it is not a textblend model",  # a page of HTML
        f"{address}absent?key=secret": r"read http\S+/absent: .* status 404\.$",
        "absent.tblend": r"read absent\.tblend: ENOENT",
    }
    found = evaluate("return Promise.all(given.map((x) => failure(() => load(x))));", [*reasons])
    for message, reason in zip(found, reasons.values(), strict=True):
        assert re.match(f"ModelFileError: Cannot {reason}", message)
    assert evaluate('return load("cut.tblend").catch((error) => error instanceof ModelFileError);')


def test_wrong_use_gets_a_clear_error(project, evaluate):
    toy_model("score").save(project / "model.tblend")
    errors = {
        "load()": "TypeError: Expected a model's bytes, .* not undefined",
        "load([1, 2])": "TypeError: .* not Array",
        "model.predict()": "TypeError: Expected a string or an array of strings, not undefined",
        "model.predict(7)": "TypeError: .* not number",
        "model.predictProba(new Uint8Array(2))": "TypeError: .* not Uint8Array",
        "model.predict(['a', null])": "TypeError: The text at position 1 is null",
        "model.predictProba(['a', , 'b'])": "TypeError: The text at position 1 is undefined",
        "model.labels.sort()": "TypeError",
        "score.predictProba('a')": "TypeError: This model gives a score",
        "freed.predict('a')": "Error: This model has been freed",
        "freed.predictProba([])": "Error: This model has been freed",
    }
    body = f"""
        const paths = ["tickets.tblend", "tickets.tblend", "model.tblend"];
        const [model, freed, score] = await Promise.all(paths.map(load));
        freed.free();
        freed.free();
        const actions = [{", ".join(f"() => {action}" for action in errors)}];
        const messages = await Promise.all(actions.map(failure));
        return [messages, new Proxy(model, {{}}).predict(["card"]), model.predictProba([])];
    """
    messages, *afterwards = evaluate(body)
    for message, error in zip(messages, errors.values(), strict=True):
        assert re.match(error, message)
    assert afterwards == [["billing"], []]


def test_a_huge_text_is_read_whole_and_spoils_no_other_result(evaluate):
    body = """
        const model = await load("tickets.tblend"), huge = "é語 ".repeat(2e6) + "parcel";
        const results = [model.predictProba("card"), ...model.predictProba(["card", huge, "card"])];
        return [results.map((row) => [...row]), model.predict([huge + " ".repeat(1e7), "card"])];
    """
    probabilities, labels = evaluate(body)
    texts = ["card", "card", "é語 " * 2_000_000 + "parcel", "card"]
    np.testing.assert_allclose(probabilities, toy_model().predict_proba(texts), atol=1e-5)
    assert labels == ["delivery", "billing"]


def test_a_freed_model_gives_its_memory_back(evaluate):
    body = """
        const model = await load("tickets.tblend");
        model.predict(" ".repeat(1e7));
        async function memory() {
            for (let i = 0; i < 3; i++) await new Promise((done) => setTimeout(done, 20, gc()));
            return process.memoryUsage().external;
        }
        const before = await memory();
        model.free();
        return [before - (await memory()), model.labels];
    """
    n_bytes, labels = evaluate(body)
    assert n_bytes > 1e7
    assert labels == toy_model().labels


def test_the_first_documented_example_runs(project, node):
    page = CHECKOUT / "js" / "README.md"
    [example, *_] = (block.code for block in blocks(page) if block.language == "js")
    (project / "example.js").write_text(example, encoding="utf-8")
    assert "delivery" in node("example.js")


def test_the_types_describe_the_source_and_suit_a_user(project, node):
    compiler = installed_file("typescript/bin/tsc")
    shutil.copy(CHECKOUT / "tests" / "javascript" / "usage.ts", project)
    shutil.copytree(project / "node_modules" / "textblend", project / "source")
    options = {
        **dict.fromkeys(["strict", "noEmit", "allowJs", "checkJs"], True),
        **{"module": "nodenext", "target": "es2024", "types": ["node"]},
        "typeRoots": [str(installed_file("@types"))],
    }
    config = {"compilerOptions": options, "files": ["usage.ts", "source/src/node.js"]}
    config["files"].append("source/src/index.js")
    (project / "tsconfig.json").write_text(json.dumps(config))
    assert node(compiler) == ""


def test_the_benchmark_times_both_calls_and_compares_the_answers(project, monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT)
    from benchmarks import javascript

    shutil.copy(CHECKOUT / "benchmarks" / "timing" / "node.mjs", project)
    rows, (*_, difference) = javascript.compare(project / "tickets.tblend", TEXTS[:9], project)
    assert [row[0] for row in rows] == ["`predict`", "`predictProba`"]
    assert {len(row) + 1 for row in rows} == {len(javascript.HEADER)}
    assert float(difference) < 1e-5
