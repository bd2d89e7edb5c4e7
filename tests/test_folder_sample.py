import pytest
from PIL import Image

from fcl_ext.training.data.folder import sample_folder


@pytest.mark.parametrize("most", [1, 7, 99])
def test_a_sample_has_the_right_images_and_decodes_no_test_image(tmp_path, most):
    for grey in range(20):
        path = tmp_path / "train" / "ab"[grey % 2] / f"{grey}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), grey).save(path)
    (tmp_path / "test" / "a").mkdir(parents=True)
    (tmp_path / "test" / "a" / "broken.png").write_text("no image")
    data = sample_folder(tmp_path, 0, most)
    greys = data.train.images[:, 0, 0, 0].tolist()
    assert (len(set(greys)), len(data.test), data.classes) == (min(most, 20), 0, ["a", "b"])
    assert data.files == sorted(data.files) == sample_folder(tmp_path, 0, most).files
    assert data.files == [f"train/{'ab'[grey % 2]}/{grey}.png" for grey in greys]
    assert data.train.labels.tolist() == [grey % 2 for grey in greys]
