from images.fixtures import fcl, few_pairs, photos, save_image, train  # noqa: F401
