"""Pretrained encoders, with tiny local models in place of downloads."""

import argparse
import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import timm
import torch
from huggingface_hub.utils import EntryNotFoundError
from safetensors.torch import save_file
from torch.testing import assert_close

from fcl_ext._images.pretrained import _from_dinov2, fetch
from fcl_ext.training.checkpoint import Checkpoint

MEAN, STD = (0.1, 0.2, 0.3), (0.5, 0.6, 0.7)


@pytest.fixture
def network():
    return timm.create_model("test_resnet", zero_init_last=False).eval()


@pytest.fixture
def model(network, tmp_path):
    """A folder as timm saves one for the Hugging Face Hub."""
    (folder := tmp_path / "model").mkdir()
    own = {"input_size": [3, 24, 24], "mean": MEAN, "std": STD}
    config = {"architecture": "test_resnet", "pretrained_cfg": own}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), folder / "model.safetensors")
    return folder


def features(network, images, mean=MEAN, std=STD):
    mean, std = (torch.tensor(values)[:, None, None] for values in (mean, std))
    return network.forward_head(network.forward_features((images - mean) / std), pre_logits=True)


def test_a_model_brings_its_size_and_normalisation(model, network):
    images = torch.rand(2, 3, 24, 24)
    for path in (model, model / "model.safetensors"):
        found = fetch(str(path))
        assert found.shape == [3, 24, 24]
        assert_close(found.build()[0](images), features(network, images))


def test_a_name_and_a_file_of_weights(network, tmp_path):
    network.reset_classifier(7)
    torch.save(
        {"state_dict": network.state_dict(), "args": argparse.Namespace()}, tmp_path / "own.pth"
    )
    found, images = fetch("test_resnet", str(tmp_path / "own.pth")), torch.rand(2, 3, 32, 32)
    own = network.pretrained_cfg
    assert found.shape == list(own["input_size"])
    assert_close(found.build()[0](images), features(network, images, own["mean"], own["std"]))


def test_dinov2s_separate_projections_are_joined_in_timms_order():
    layer = "encoder.layer.0.attention.attention"
    state = {
        f"{layer}.{n}.bias": torch.tensor([i]) for i, n in enumerate(("value", "key", "query"))
    }
    assert {k: v.tolist() for k, v in _from_dinov2(state).items()} == {
        "blocks.0.attn.qkv.bias": [2, 1, 0]
    }


def test_fine_tuning_starts_from_the_weights_and_then_needs_no_file(
    model, network, train, fcl, photos, tmp_path
):
    flags = ("--dataset", photos, "--encoder", model, "--device", "cpu")
    fcl("evaluate", *flags, "--out", tmp_path)
    fcl("embed", *flags, "--out", tmp_path / "z.csv")
    alone, tuned = json.loads((tmp_path / "evaluation.json").read_text()), train(*flags, steps=2)
    assert tuned["untrained_effective_rank"] == alone["effective_rank"] != tuned["effective_rank"]
    assert (tuned["config"]["image_size"], tuned["config"]["lr"]) == (24, 1e-4)
    with (tmp_path / "z.csv").open() as table:
        assert [len(row) for row in csv.reader(table)] == [3 + network.num_features] * 21

    shutil.rmtree(model)
    fcl("train", "--out", tmp_path / "run", "--resume", "--device", "cpu")
    moved = Checkpoint.load(tmp_path / "run").encoder().network
    assert 0 < (moved.conv1[0].weight - network.conv1[0].weight).abs().max() < 3e-4
    assert torch.equal(moved.bn1.running_var, network.bn1.running_var)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder that answers for the Hub, with a folder for each repository and revision."""

    def download(repo_id, filename, revision=None, **_):
        if not (path := tmp_path / "hub" / repo_id / (revision or "main") / filename).exists():
            raise EntryNotFoundError(filename)
        return str(path)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("timm.models._hub.hf_hub_download", download)
    return tmp_path / "hub"


@pytest.mark.parametrize("repository", ["lab/net", "timm/test_resnet.r160_in1k"])
def test_a_flat_config_a_revision_and_a_pickle_load_as_in_timm(repository, network, hub):
    (folder := hub / repository / "v2").mkdir(parents=True)
    flat = network.pretrained_cfg | {"input_size": [3, 24, 24], "mean": MEAN, "std": STD}
    (folder / "config.json").write_text(json.dumps(flat))
    torch.save(network.state_dict(), folder / "pytorch_model.bin")
    name, images = f"hf-hub:{repository}@v2", torch.rand(2, 3, 24, 24)
    theirs = timm.create_model(name, pretrained=True).eval()
    own = theirs.pretrained_cfg
    for found in (fetch(name), fetch(str(folder))):
        assert found.shape == list(own["input_size"]) == [3, 24, 24]
        assert_close(found.build()[0](images), features(theirs, images, own["mean"], own["std"]))


def test_a_prefix_says_where_a_name_is_meant(model, hub, monkeypatch):
    monkeypatch.chdir(model.parent)
    shutil.copytree(model, "lab/net")
    model.rename("test_resnet")
    assert fetch("local-dir:test_resnet").shape == fetch("lab/net").shape == [3, 24, 24]
    with pytest.raises(ValueError, match=r"cannot load the encoder hf-hub:lab/net: config\.json"):
        fetch("hf-hub:lab/net")


class Toucher:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_way_to_a_file_of_weights_runs_its_code(model, hub, tmp_path, monkeypatch):
    ran, good, load = tmp_path / "ran", fetch(str(model)), torch.load

    def watched(*arguments, weights_only=None, **options):
        assert weights_only
        return load(*arguments, weights_only=weights_only, **options)

    monkeypatch.setattr(torch, "load", watched)
    folder = shutil.copytree(model, hub / "lab" / "net" / "main")
    (folder / "model.safetensors").unlink()
    torch.save({"weight": Toucher(ran)}, file := folder / "pytorch_model.bin")
    listed = timm.models._registry._model_pretrained_cfgs
    named = replace(listed["test_resnet"], hf_hub_id="lab/net", hf_hub_filename=file.name)
    monkeypatch.setitem(listed, "test_resnet", named)
    for way in [
        ("test_resnet", str(file)),
        [str(file)],
        [str(folder)],
        ["lab/net"],
        ["test_resnet"],
    ]:
        with pytest.raises(ValueError, match=r"cannot load the encoder .*weights_only"):
            fetch(*way)

    loading = {"checkpoint_path": str(file)}
    config = {"architecture": "test_resnet", "model_args": loading}
    (model / "config.json").write_text(json.dumps(config))
    for call in (lambda: fetch(str(model)), replace(good, arguments=loading).build):
        with pytest.raises(ValueError, match="may not load weights"):
            call()
    assert not ran.exists()


def test_mistakes_are_named(model, fcl, tmp_path):
    weights = shutil.copy(model / "model.safetensors", tmp_path)
    for flags, cause in [
        ([], "give either a run's folder"),
        ([tmp_path, "--encoder", model], "give either a run's folder"),
        (["--encoder", "resnet18"], "is untrained"),
        (["--encoder", "resnet81"], "timm has no model of that name"),
        (["--encoder", weights], "the file as --weights"),
        (["--weights", weights], "--weights needs the network's name"),
        (["--encoder", "test_resnet", "--weights", "absent.pt"], "no such file"),
        (["--encoder", "test_vit", "--weights", weights], "cannot load the encoder"),
    ]:
        assert cause in fcl("evaluate", "--out", tmp_path / "out", *flags, fails=True)
