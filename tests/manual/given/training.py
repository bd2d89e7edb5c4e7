from PIL import Image

from fcl_ext.cli import main

main(["train", "--out", "runs/mine", "--steps", "1", "--no-check", "--probe-labels", "10"])
Image.new("RGB", (40, 30), "red").save("rose.jpg")
