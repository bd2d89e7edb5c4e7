import pytest
import torch

from fcl_ext._common.devices import CPU
from fcl_ext._images import probes
from fcl_ext._images.features import ranks


@pytest.mark.parametrize("present", [[0, 1], [1, 3], [0, 2, 3]])
def test_probes_find_separable_classes_and_predict_no_absent_one(present):
    labels = torch.tensor(present).repeat(20)
    features = torch.cat(
        [torch.eye(4)[labels] + 0.05 * torch.randn(len(labels), 4), 0 * labels[:, None]], 1
    )
    skewed = 1000 + features * torch.tensor([1, 10, 3, 1, 1])
    assert torch.equal(probes.fit_linear(skewed, labels, 4)(skewed).argmax(1), labels)
    assert torch.equal(
        probes.fit_linear_by_sgd(features, labels, 4, CPU)(features).argmax(1), labels
    )
    assert torch.equal(
        probes.nearest_labels(features[:30], labels[:30], features[30:]), labels[30:]
    )


def test_ranks_of_a_shifted_subspace_and_of_a_point():
    basis = torch.linalg.qr(torch.randn(20, 3)).Q.T
    assert ranks(5 + torch.cat([basis, -basis])) == pytest.approx(
        {"rank": 3, "effective_rank": 3}, abs=1e-3
    )
    assert ranks(torch.ones(9, 4)) == {"rank": 0, "effective_rank": 0}
