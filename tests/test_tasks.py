"""Each task keeps the same contract, and no other code tells tasks apart by their names."""

import ast
import copy
import math
import pickle
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.metrics import roc_auc_score

from textblend.tasks import MULTI, SCORE, SINGLE, TASKS

SOURCE = Path(__file__).parent.parent / "src" / "textblend"
# These work out the task from the data and from --task, so they handle names such as MULTI.name.
READER = ("data/schema/", "data/formats/", "data/options.py")
CONSTANTS = {f"{name.upper()}.name" for name in TASKS}

each_task = pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)


def name_comparisons(source, *, allow_constants=False):
    """The lines that compare something with a task's name, or key a table by the names."""

    def is_name(node):
        if isinstance(node, ast.Tuple | ast.List | ast.Set):
            return bool(node.elts) and all(map(is_name, node.elts))
        if isinstance(node, ast.Constant):
            return node.value in TASKS
        return not allow_constants and ast.unparse(node) in CONSTANTS

    def compares(node):
        match node:
            case ast.Compare(ops=[ast.In() | ast.NotIn()]):  # "score" in row looks for a field
                return is_name(node.comparators[0])
            case ast.Compare():
                return any(map(is_name, [node.left, *node.comparators]))
            case ast.MatchValue():
                return is_name(node.value)
            case ast.Dict():
                return sum(isinstance(key, ast.Constant) and is_name(key) for key in node.keys) > 1
        return False

    return [node.lineno for node in ast.walk(ast.parse(source)) if compares(node)]


def test_no_code_compares_the_names_of_tasks():
    paths = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    assert not [
        f"{name}:{line}"
        for name, path in paths.items()
        if not name.startswith("tasks/")
        for line in name_comparisons(path.read_bytes(), allow_constants=name.startswith(READER))
    ]


def test_no_page_compares_the_names_of_tasks():
    comparison = re.compile(rf"""(?:[=!]=|\bin) *[(\[]?["'](?:{"|".join(TASKS)})["']""")
    pages = list(SOURCE.rglob("*.html"))
    assert pages and not [page.name for page in pages if comparison.search(page.read_text("utf-8"))]


@pytest.mark.parametrize(
    "source",
    [
        "kind == 'multi'",
        "'score' != model.task",
        "task in ('single', 'multi')",
        "task == SCORE.name",
        "{'single': 1, 'multi': 2}[task]",
        "match task:\n case 'score': pass",
    ],
)
def test_a_comparison_of_names_is_found(source):
    assert name_comparisons(source)


def test_importing_the_tasks_loads_neither_torch_nor_scipy():
    code = "import sys, textblend.tasks; assert not {'torch', 'scipy'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def random_logits(task, *leading):
    shape = (*leading, 4 if task.has_labels else 1)
    return torch.from_numpy(np.random.default_rng(0).normal(size=shape))


@each_task
def test_a_task_is_exactly_one_kind_and_has_one_instance(task):
    assert task.is_exclusive + task.is_multi_label + (not task.has_labels) == 1
    assert pickle.loads(pickle.dumps(task)) is copy.deepcopy(task) is task


@each_task
def test_activation_is_the_same_in_numpy_and_is_undone_by_its_inverse(task):
    logits = random_logits(task, 6)
    outputs = task.activate(logits).numpy()
    assert task.activate_array(logits.numpy()) == pytest.approx(outputs)
    assert task.activate_array(task.logits_of(outputs)) == pytest.approx(outputs)
    row = task.activate_array(logits[0].float().numpy() * 1e4)
    assert row.dtype == np.float32 and np.isfinite(task.logits_of(row)).all()


@each_task
@pytest.mark.parametrize("weights", [[1.0], [0.2, 0.5, 0.3]])
def test_mean_logits_give_the_mean_output(task, weights):
    logits = random_logits(task, len(weights), 6)
    mean = task.mean_logits(logits, logits.new_tensor(weights)[:, None, None])
    expected = np.average(task.activate_array(logits.numpy()), axis=0, weights=weights)
    assert task.activate(mean).numpy() == pytest.approx(expected)


@each_task
def test_the_slope_is_that_of_the_loss(task):
    logits, targets = random_logits(task, 2, 6)
    logits, targets = logits.requires_grad_(), task.activate(targets)
    [expected] = torch.autograd.grad(task.loss(logits, targets).sum(), logits)
    outputs = task.activate(logits)
    slope = torch.from_numpy(task.loss_slope(outputs.detach().numpy(), targets.numpy()))
    [found] = torch.autograd.grad(outputs, logits, slope)
    factor = 1 if task.has_labels else 2
    assert factor * found.numpy() == pytest.approx(expected.numpy(), abs=1e-5)


@each_task
def test_only_an_informed_answer_gains_over_a_constant(task):
    targets = np.eye(2, dtype=np.float32)[[0, 0, 0, 1], : 1 + task.has_labels]
    weights, totals = np.ones(4, np.float32), targets.sum(axis=0)
    assert task.score(targets, targets, weights) == pytest.approx(task.metric_range[1])
    assert task.gain(targets, targets, weights, totals).value > 0
    assert task.gain(np.tile(totals, (4, 1)), targets, weights, totals).value == 0
    assert math.isnan(task.gain(targets[:3], targets[:3], weights[:3], totals).value)


def test_decisions():
    outputs, labels = np.array([[0.25, 0.75], [0.5, 0.5]], np.float32), ["a", "b"]
    assert SINGLE.decide(outputs, labels, np.float64(0)) == ["b", "a"]
    assert SINGLE.decide(outputs, labels, np.float64(0.6)) == ["b", None]
    assert MULTI.decide(outputs, labels, np.array([0.25, 0.6])) == [["b", "a"], ["a"]]
    assert SCORE.decide(outputs[:, :1], ["stars"], np.float64(0)) == [0.25, 0.5]


def test_an_unknown_label_empties_a_row_only_if_it_was_the_one_right_answer():
    columns = {"a": 0, "7": 1}
    assert SINGLE.encode({7: 0.6, "new": 0.4}, columns) == {1: 0.6}
    assert SINGLE.encode({7: 0.4, "new": 0.6}, columns) == {}
    assert MULTI.encode({7: 0.4, "new": 0.6}, columns) == {1: 0.4}


def test_a_diverged_network_has_no_correlation():
    targets = np.arange(3, dtype=np.float32)[:, None]
    assert math.isnan(SCORE.score(targets * np.nan, targets, np.ones(3, np.float32)))


@pytest.mark.parametrize("seed", range(5))
def test_rank_metrics_agree_with_scipy_and_scikit_learn(seed):
    pairs = np.array(random.Random(seed).choices(range(9), k=60), np.float32).reshape(2, 30, 1)
    expected = stats.spearmanr(*pairs).statistic
    assert SCORE.score(*pairs, np.ones(30, np.float32)) == pytest.approx(expected)
    outputs, truths, weights = pairs[0], pairs[1] > 4, np.arange(1, 31, dtype=np.float32)
    expected = roc_auc_score(truths, outputs, sample_weight=weights)
    assert MULTI.score(outputs, truths, weights) == pytest.approx(expected)
