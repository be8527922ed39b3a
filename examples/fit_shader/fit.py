"""Fits the shader to a picture: fit.py PICTURE OUT.png"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import wyn

COUNT, STEPS = 48, 300

program = wyn.load(Path(__file__).with_name("blobs.wyn"))
gradient = wyn.vjp(program.error, "blobs")
picture = Image.open(sys.argv[1]).convert("RGB")
wanted = np.asarray(picture.resize((64, 64))) / 255

blobs = {
    "centre": np.random.default_rng(0).random((COUNT, 2)),
    "sharpness": np.full(COUNT, 4.0),
    "colour": np.full((COUNT, 3), 0.1),
}
print(f"error before: {program.error(blobs, wanted):.4f}")
squares = dict.fromkeys(blobs, 0.0)
for step in range(STEPS):  # RMSProp, with a step that shrinks.
    for name, slope in gradient(blobs, wanted, 1)["blobs"].items():
        squares[name] = 0.9 * squares[name] + 0.1 * slope**2
        blobs[name] -= 0.02 * (1 - step / STEPS) * slope / (np.sqrt(squares[name]) + 1e-8)
print(f"error after: {program.error(blobs, wanted):.4f}")

fitted = program.render(blobs, picture.height, picture.width)
Image.fromarray((255 * fitted.clip(0, 1)).astype(np.uint8)).save(sys.argv[2])
