from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from fcl_ext._images.data import Dataset, load
from fcl_ext._images.data.synthetic import with_digit_channel
from fcl_ext.training.checkpoint import Checkpoint
from fcl_ext.training.config import resolve
from fcl_ext.training.pretraining import Runtime, pretrain
from fcl_ext.training.world import World

CPU = torch.device("cpu")


def pretrained(data, **settings):
    config = resolve(robust=True, **settings)
    return pretrain(config, data, Runtime(World(CPU), ""), lambda _: None)


def test_it_trains_past_random_bits_in_as_many_steps(train):
    plain = train("--random-bits", 12, "--no-robust", steps=30, out="plain")
    robust = train("--random-bits", 12, "--robust", steps=30)
    assert plain["linear_accuracy"] < 0.5 < 0.9 < robust["linear_accuracy"]
    assert robust["untrained_accuracy"] == plain["untrained_accuracy"]
    assert robust["steps"] == robust["history"][-1]["step"] == 30
    assert len(robust["shortcuts"][0]["invariant_ratios"]) == 12
    assert "shortcuts" not in plain


def test_the_features_keep_the_first_stage_and_the_erased_bits():
    data = load(resolve(random_bits=3), "")
    stored = pretrained(data, random_bits=3, steps=4)
    inputs = data.test.inputs(CPU)
    features = stored.encoder().eval()(inputs).detach()
    halfway = replace(stored, stages=stored.stages[:1]).encoder().eval()(inputs)
    assert features.shape[1] == 2 * 128 + 3
    assert torch.equal(features[:, :128], halfway[:, :128])
    assert not torch.equal(features[:, :128], features[:, 128:256])
    known, bits = (
        torch.cat([features[:, -3:], torch.ones(len(inputs), 1)], 1),
        data.test.bits.float(),
    )
    assert_close(known @ torch.linalg.lstsq(known, bits).solution, bits, rtol=0, atol=1e-3)


@pytest.mark.usefixtures("few_pairs")
def test_labels_change_nothing():
    data = load(resolve(), "")
    relabelled = replace(data, train=replace(data.train, labels=data.train.labels * 0))
    first, second = (pretrained(d, steps=4).stages[1]["method"] for d in (data, relabelled))
    assert_close(first, second, rtol=0, atol=0)


@pytest.mark.usefixtures("few_pairs")
def test_unrelated_channels_get_a_stage_each_which_resumes():
    digits = load(resolve(), "")
    colours = replace(digits.train, stored=digits.train.images.repeat(1, 3, 1, 1))
    data, saved = with_digit_channel(Dataset(colours, colours, []), digits), []
    config = resolve(robust=True, steps=7, batch_size=16)
    runtime = Runtime(World(CPU), "", checkpoint_seconds=0)
    whole = pretrain(config, data, runtime, lambda state: saved.append(deepcopy(state)))
    hidden = [filters.findings()["hidden_channels"] for filters in whole.filters()]
    assert hidden == [[], [3], [0, 1, 2]]
    assert [stage["step"] for stage in whole.stages] == [3, 2, 2]
    for stored in saved[1::3]:
        resumed = pretrain(config, data, runtime, lambda _: None, stored)
        assert_close(resumed.encoder().state_dict(), whole.encoder().state_dict(), rtol=0, atol=0)


def test_the_strokes_of_small_digits_are_no_stamp():
    (_, second) = pretrained(load(resolve(), ""), steps=2).filters()
    assert second.findings()["stamp_ratios"] == []


@pytest.mark.parametrize("flags", [("--dataset", "c-curves"), ("--precision", "bfloat16")])
@pytest.mark.usefixtures("few_pairs")
def test_other_commands_take_a_robust_run(flags, train, fcl, photos, tmp_path):
    trained = train("--robust", "--dataset", photos, *flags, "--probe-labels", 200, steps=1)
    assert [stage["step"] for stage in Checkpoint.load(tmp_path / "run").stages] == [1, 0]
    printed = fcl("evaluate", tmp_path / "run", "--out", tmp_path, "--device", "cpu")
    assert f"{trained['linear_accuracy']:.4f}" in printed
    fcl("embed", tmp_path / "run", "--out", tmp_path / "z.csv", "--device", "cpu")
    width = 10 if "c-curves" in flags else 128
    assert f"z{2 * width - 1}" in (tmp_path / "z.csv").read_text().splitlines()[0]
