from functools import partial

import pytest
import torch

from fcl_ext import FisherLoss
from fcl_ext._images.data import load
from fcl_ext._images.data.split import places_in_class
from fcl_ext._images.features import embed
from fcl_ext._images.probes import fit_linear
from fcl_ext.training.checkpoint import Checkpoint
from fcl_ext.training.config import METHODS, resolve
from fcl_ext.training.loop import learning_rate
from fcl_ext.training.methods import build_method


def few_label_accuracies(encoder, data):
    """Of ten probes, each with its own ten labels a class. The first is the one in the metrics."""
    known, labels = data.train[data.train.shuffled_rows()], data.test.labels
    features, queries = (embed(encoder, split, torch.device("cpu")) for split in (known, data.test))
    draws = places_in_class(known.labels) // 10
    fitted = (fit_linear(features[draws == i], known.labels[draws == i], 10) for i in range(10))
    return torch.stack([(probe(queries).argmax(1) == labels).double().mean() for probe in fitted])


def test_training_on_the_digits_is_visible_with_few_labels(train, tmp_path):
    metrics = train(steps=0)
    assert metrics["linear_accuracy"] >= 0.95
    stored = Checkpoint.load(tmp_path / "run")
    data = load(stored.config, tmp_path)
    trained = few_label_accuracies(stored.encoder(), data)
    untrained = few_label_accuracies(stored.untrained_encoder(), data)
    assert metrics["few_label_accuracy"] == trained[0]
    assert metrics["untrained_few_label_accuracy"] == untrained[0]
    # One probe's gain moves by 0.03 with its choice of labels, which is most of the bar.
    assert trained.mean() >= untrained.mean() + 0.04
    first, *_, last = metrics["history"]
    assert (first["step"], last["step"], len(metrics["history"])) == (1, 660, 21)
    assert sum(last["spectrum"]) > sum(first["spectrum"])
    monitor, before = metrics["monitor"], metrics["untrained_monitor"]
    assert monitor["samples"] == metrics["test_images"]
    assert monitor["loss"] < min(before["loss"], monitor["chance_loss"])
    assert monitor["rankme"] > before["rankme"]


def test_without_training_the_two_columns_agree(train):
    metrics = train("--epochs", 0, "--probe-labels", 200, steps=0)
    assert metrics["linear_accuracy"] == metrics["untrained_accuracy"] > 0.5
    assert metrics["steps"] == 0


@pytest.mark.parametrize("name", METHODS)
def test_each_method_pulls_the_views_of_one_image_together(name):
    config = resolve(method=name, width=8)
    method = build_method(config, *config.network.build([1, 8, 8]), rows=32, gather=False)
    optimizer = torch.optim.Adam(method.parameters(), 3e-3)
    images = torch.randn(32, 1, 8, 8)
    for _ in range(15):
        optimizer.zero_grad()
        method(images.repeat(2, 1, 1, 1))[0].backward()
        optimizer.step()
        method.after_step()
    assert all(weights.grad.any() for weights in method.encoder.parameters())
    with torch.no_grad():
        paired, unpaired = (method(torch.cat([images, x]))[0] for x in (images, images.roll(1, 0)))
    assert paired < unpaired


def test_the_loss_sees_every_view_and_the_spectrum_the_first_two(train, photos, monkeypatch):
    seen, forward = [], FisherLoss.forward

    def watched(criterion, *views):
        seen.append([view.detach() for view in views])
        return forward(criterion, *views)

    monkeypatch.setattr(FisherLoss, "forward", watched)
    metrics = train("--dataset", photos, "--views", 5, "--batch-size", 8, "--width", 4, steps=1)
    (views,), (record,) = seen, metrics["history"]
    assert [view.shape for view in views] == [(8, 4)] * 5
    assert metrics["config"]["views"] == 5
    assert record["loss"] == pytest.approx(FisherLoss()(*views).item(), rel=1e-4)
    assert record["spectrum"] == torch.ops.fcl.fisher_spectrum(*views[:2]).tolist()
    assert record["monitor"]["loss"] == pytest.approx(record["loss"], rel=1e-4)


def test_a_teacher_follows_its_student_slowly():
    config = resolve(method="byol")
    method = build_method(config, *config.network.build([1, 8, 8]), rows=8, gather=False)
    student, teacher = (next(part.parameters()) for part in (method.encoder, method.teacher))
    student.data += 1
    method.after_step()
    torch.testing.assert_close(student - teacher, torch.full_like(student, 0.99))


def test_the_benchmark_preset_runs_and_flags_win_over_it(train, photos):
    flags = ("--dataset", photos, "--image-size", 4, "--weight-decay", 0.1)
    config = train("--preset", "paper-benchmark", *flags, steps=1)["config"]
    chosen = [config[name] for name in ("encoder", "objective", "optimizer", "weight_decay")]
    assert chosen == ["resnet18", "margin", "sgd", 0.1]


def test_the_papers_schedules():
    cosine = partial(learning_rate, resolve("paper-benchmark"), steps=6000, per_epoch=10)
    assert [cosine(s) for s in (49, 100, 3050, 5999)] == pytest.approx(
        [0.015, 0.03, 0.015, 0], abs=1e-8
    )
    linear = partial(learning_rate, resolve("paper-random-bits"), steps=100, per_epoch=10)
    assert [linear(step) for step in (0, 75)] == pytest.approx([1e-3, 2.5e-4])


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_stays_near_full_precision(precision, train, photos):
    flags = ("--dataset", photos, "--width", 4)
    full = train(*flags, steps=1, out="full")["history"][0]["loss"]
    half = train(*flags, "--precision", precision, steps=1)["history"][0]["loss"]
    assert half != full
    assert half == pytest.approx(full, rel=0.1)


@pytest.mark.parametrize("views", [2, 3])
def test_the_fisher_method_compiles_to_one_graph(views, train, photos, monkeypatch):
    graphs, flags = [], ("--dataset", photos, "--views", views)

    def backend(graph, _):
        graphs.append(graph.code)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    compiled = train(*flags, "--compile")
    assert len(graphs) == 1
    assert compiled["history"] == train(*flags, out="eager")["history"]


def test_unlabelled_images_train_and_report_no_accuracy(train, photos):
    metrics = train("--dataset", photos / "dark", "--random-bits", 2)
    assert metrics["linear_accuracy"] is metrics["untrained_accuracy"] is None
    assert metrics["rank"] == 9
    assert len(metrics["sensitivity_ratio"]) == 5


def test_c_curves(train):
    metrics = train("--dataset", "c-curves", "--lr", 0.01, steps=300)
    assert metrics["knn_accuracy"] > max(0.9, metrics["untrained_knn_accuracy"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--epochs -1", "--epochs must be at least 0, but got -1"),
        ("--lr nan", "--lr must be finite"),
        ("--margin 0", "--margin must be above 0"),
        ("--min-crop 2", "--min-crop must be at most 1"),
        ("--batch-size 1", "--batch-size must be at least 2"),
        ("--views 1", "--views must be at least 2, but got 1"),
        ("--views 4 --method simclr", "--views 4 needs --method fcl"),
        ("--dataset minst", "'minst' is neither a folder nor one of"),
        ("--dataset folder --data .", "'folder' is neither a folder nor"),
        ("--data somewhere", "--data needs --dataset"),
        ("--digits 4", "--digits belongs to"),
        ("--dataset c-curves --random-bits 2", "c-curves holds vectors"),
        ("--device gpu", "but got 'gpu'"),
        ("--device cuda:99", "there is no device cuda:99"),
        ("--method w-mse --width 128", "w-mse needs twice --width"),
        ("--method directclr --width 256", "at most 128"),
        ("--probe-labels 3", "cover the 10 classes"),
        ("--image-size 1000000", "smaller --image-size"),
        ("--random-bits 1000000", "--random-bits must be at most"),
    ],
)
def test_bad_flags_are_named_and_start_no_run(flags, message, fcl, tmp_path):
    assert message in fcl("train", "--out", tmp_path, *flags.split(), fails=True)
    assert not (tmp_path / "checkpoint.pt").exists()
