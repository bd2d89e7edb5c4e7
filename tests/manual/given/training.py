import io
from contextlib import redirect_stdout

from PIL import Image

from fcl_ext.cli import main

with redirect_stdout(io.StringIO()):
    main(["train", "--out", "runs/mine", "--steps", "1", "--no-check", "--probe-labels", "10"])
Image.new("RGB", (40, 30), "red").save("rose.jpg")
