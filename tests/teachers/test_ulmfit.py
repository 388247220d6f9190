import dataclasses
import math

import numpy as np
import pytest
import torch
import toy

import textblend
from textblend.distil import recipe
from textblend.lm.fine_tuning import with_vocabulary
from textblend.lm.pretraining import pretrain
from textblend.lm.settings import LmSettings
from textblend.lm.ulmfit import Ulmfit
from textblend.progress import Reporter
from textblend.settings import Settings
from textblend.teachers import ulmfit as ulmfit_teacher
from textblend.text.tokeniser import Tokeniser, Words
from textblend.training import clock
from textblend.training.loop import minimise
from textblend.training.schedule import SlantedTriangle

CPU = torch.device("cpu")


def language_model(**changes):
    sizes = {"embedding_size": 32, "hidden_sizes": (16, 32)}
    config = LmSettings(**sizes, steps=3, precision="float32", **changes)
    return pretrain([text for text, _ in toy.examples(100, seed=5)], config)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language")
    language_model().save(folder / "forward.tblend")
    language_model(model="on-lstm", backward=True, tokens="words").save(folder / "backward.tblend")
    return {"teacher": str(folder / "forward.tblend")}, str(folder / "backward.tblend")


def test_a_new_vocabulary_takes_rows_by_spelling_and_the_mean_for_the_rest():
    model = language_model(tokens="words")
    old = ["<eos>", "<unk>", "The", "cat", "the", *model.tokeniser.vocabulary[5:]]
    model = dataclasses.replace(
        model, tokeniser=Words([w + "x" * (i > 4) for i, w in enumerate(old)])
    )
    moved = with_vocabulary(model, Tokeniser(["[PAD]", "[UNK]", "cat", "dog", "the"])).network
    for name in ("embedding.weight", "bias"):
        before, after = model.network.get_parameter(name), moved.get_parameter(name)
        assert torch.equal(after, torch.stack([*before[[0, 1, 3]], before.mean(dim=0), before[2]]))
    torch.testing.assert_close(moved.encoder.state_dict(), model.network.encoder.state_dict())


def test_each_group_learns_more_slowly_than_the_one_above(dataset):
    learner = Ulmfit(language_model(), dataset, Settings.of(), CPU)
    network = learner.network

    def rates(exercise, *weights):
        groups = [group for optimiser in exercise.optimisers for group in optimiser.param_groups]
        found = {weight: group["lr"] for group in groups for weight in group["params"]}
        assert len(found) == len(list(exercise.objective.network.parameters()))
        return [found[weight] for weight in weights]

    layers = [layer.weight_hh_l0 for layer in network.encoder.layers[::-1]]
    exercise = learner.language_model_setup(5000)
    tied = exercise.objective.network.embedding.weight
    assert rates(exercise, tied, *layers) == pytest.approx([0.004 / 2.6**i for i in range(3)])
    found = rates(
        learner.classifier_setup(5000), network.head.weight, *layers, network.embedding.weight
    )
    assert found == pytest.approx([0.01 / 2.6**i for i in range(4)])


@pytest.mark.parametrize(
    ("given", "steps", "rate"), [(None, 1000, 0.02), (None, 9, 0.03), (0.005, 9, 0.005)]
)
def test_a_short_run_learns_faster_unless_its_rate_is_given(dataset, given, steps, rate):
    learner = Ulmfit(language_model(), dataset, Settings.of(teacher_rate=given), CPU)
    head = learner.classifier_setup(steps).optimisers[0].param_groups[0]
    assert head["lr"] == pytest.approx(rate)


def test_groups_are_unfrozen_from_the_top_an_epoch_apart(dataset):
    learner = Ulmfit(language_model(), dataset, Settings.of(), CPU)
    network, moved = learner.network, []
    weights = [network.head.weight, *(m.weight_ih_l0 for m in network.encoder.layers[::-1])]
    weights.append(network.embedding.weight)
    before = [weight.clone() for weight in weights]

    def validate():
        moved.append([not torch.equal(*pair) for pair in zip(weights, before, strict=True)])
        return 0.0

    with toy.stage() as stage:
        schedule = SlantedTriangle(stage, 8)
        minimise(*learner.classifier_setup(100), schedule, validate=validate, validate_every=2)
    assert moved == [[depth <= epoch for depth in range(4)] for epoch in range(4)]


def test_every_step_has_the_papers_rate_for_each_unfrozen_group(dataset):
    learner = Ulmfit(language_model(), dataset, Settings.of(teacher_rate=0.01), CPU)
    setup, found = learner.classifier_setup(100), []

    def note_rates(optimiser, *_):
        for group in optimiser.param_groups:
            assert group["betas"] == (0.7, 0.99)
            found.append(group["lr"] * any(w.grad is not None for w in group["params"]))

    for optimiser in setup.optimisers:
        optimiser.register_step_pre_hook(note_rates)
    with toy.stage() as stage:
        minimise(*setup, SlantedTriangle(stage, 30))
    cut, expected = 3, []
    for t in range(30):
        p = t / cut if t < cut else 1 - (t - cut) / (cut * (1 / 0.1 - 1))
        rate, epoch = 0.01 * (1 + p * (32 - 1)) / 32, t // 2
        expected += [rate / 2.6**depth * (depth <= epoch) for depth in range(4)]
    assert found == pytest.approx(expected)


def test_fine_tuning_has_the_papers_dropouts_and_the_classifier_half_of_them(dataset):
    learner = Ulmfit(language_model(), dataset, Settings.of(), CPU)
    paper = {"embedding": 0.05, "input": 0.4, "weight": 0.5, "hidden": 0.3, "output": 0.4}

    def dropouts():
        return {at: learner.network.encoder.get_submodule(f"{at}_dropout").p for at in paper}

    objective, windows, _ = learner.language_model_setup()
    objective.before_step(0, next(window for window in windows if window.epochs >= 4))
    assert dropouts() == paper
    learner.classifier_setup()
    assert dropouts() == {at: rate / 2 for at, rate in paper.items()}


def test_both_stages_train_in_bfloat16(dataset):
    model = language_model()

    def losses(precision):
        torch.manual_seed(0)
        learner = Ulmfit(model, dataset, Settings.of(), CPU, precision)
        for setup in learner.language_model_setup(), learner.classifier_setup():
            setup.objective.network.eval()
            loss = setup.objective.loss(next(setup.batches))
            loss.backward()
            yield loss.item()

    for lowered, exact in zip(losses("bfloat16"), losses("float32"), strict=True):
        assert lowered != exact and lowered == pytest.approx(exact, rel=0.01)


def test_the_classifier_starts_from_the_fine_tuned_model_and_the_original_is_kept(dataset):
    model = language_model()
    original = {name: weight.clone() for name, weight in model.network.state_dict().items()}
    learner = Ulmfit(model, dataset, Settings.of(), CPU)
    before = {name: weight.clone() for name, weight in learner.network.state_dict().items()}
    with toy.stage() as stage:
        learner.fine_tune_language_model(stage, 3)
    for name, weight in learner.network.state_dict().items():
        assert torch.equal(weight, before[name]) != name.startswith(("embedding", "encoder"))
    torch.testing.assert_close(model.network.state_dict(), original, rtol=0, atol=0)


def test_a_backward_classifier_reads_a_boundary_and_then_the_text_from_its_end(dataset):
    inputs = Ulmfit(language_model(backward=True), dataset, Settings.of(), CPU).inputs
    read = [ids.tolist() for ids in inputs.sequences(inputs.encode(["my refund", ""]))]
    assert read == [[0, *dataset.tokeniser.encode("refund my")], [0]]


def test_two_directions_teach_as_their_saved_ensemble_predicts(models, tmp_path):
    settings = {**toy.QUICK, **models[0], "backward_teacher": models[1], "teacher_steps": 50}
    config = Settings.of(**settings | {"n_scored": 300}, lm_steps=4, baseline=False)
    rows = toy.table(toy.examples(120))
    valid = toy.table(toy.unseen(60, rows))
    student = recipe.train(rows, config, valid=valid, teacher_output=tmp_path / "t.tblend")
    teacher, record = textblend.load(tmp_path / "t.tblend"), student.info()["training"]
    members = teacher.info()["sizes"]["members"]
    assert [member["architecture"] for member in members] == ["awd-lstm", "on-lstm"]
    accuracy = np.mean(np.array(teacher.predict(valid.texts)) == valid.targets)
    [scored] = (result for result in record["results"] if result["name"] == "teacher")
    assert accuracy == pytest.approx(scored["network_accuracy"]) and accuracy > 0.9
    assert student.predict(["my refund please", "the parcel again"]) == ["zebra", "apple"]


class Stop(Reporter):
    def __init__(self, step):
        self.step = step

    def progress(self, stage, done, total):
        if (stage, done) == ("Training the classifier", self.step):
            raise KeyboardInterrupt


def test_a_run_resumes_between_unfreezings(models, tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "_MIN_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(clock, "_CHECKPOINT_SHARE", math.inf)
    config = Settings.of(**models[0], lm_steps=3, teacher_steps=12, precision="float32")
    rows = toy.table(toy.scored(40), task="score", label_names=("price",))

    def train(**options):
        return recipe.train(rows, config, teacher_only=True, **options)

    with pytest.raises(KeyboardInterrupt):
        train(checkpoints=tmp_path / "state", reporter=Stop(3))
    resumed = train(checkpoints=tmp_path / "state", reporter=Stop(2))  # not reached again
    assert toy.weights(resumed, tmp_path) == toy.weights(train(), tmp_path)


@pytest.mark.parametrize(
    ("cost", "fixed", "steps"),
    [(1e-6, None, (16, 300)), (1.0, None, (15, 35)), (1.0, 0, (0, 50)), (1e4, None, (0, 1))],
)
def test_the_steps_fit_the_time(models, dataset, monkeypatch, cost, fixed, steps):
    """Of 55 s, 50.6 are for steps, and three tenths of those for the language model."""
    monkeypatch.setattr(ulmfit_teacher, "step_seconds", lambda *_: cost)
    settings = Settings.of(**models[0], lm_steps=fixed)
    teacher = ulmfit_teacher.UlmfitTeacher(settings.teacher, settings, CPU)
    assert tuple(teacher._affordable_steps(dataset, 55, 512).values()) == steps


def test_the_language_model_gets_the_time_beyond_five_epochs_of_the_classifier(
    models, dataset, monkeypatch
):
    monkeypatch.setattr(ulmfit_teacher, "step_seconds", lambda *_: 0.92)
    monkeypatch.setattr(Ulmfit, "max_steps", (10_000, 10_000))
    settings = Settings.of(**models[0], batch_size=1)
    teacher = ulmfit_teacher.UlmfitTeacher(settings.teacher, settings, CPU)
    needed = max(5 * len(dataset.train), 300)
    found = teacher._affordable_steps(dataset, 1000, 512)
    assert found == pytest.approx({"lm": 1000 - needed, "steps": needed}, abs=1)
