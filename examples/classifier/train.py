"""Trains the classifier, and prints how it does."""

from pathlib import Path

import wyn

program = wyn.load(Path(__file__).with_name("classifier.wyn"))
points, labels = program.spirals(600)
model = program.start(seed=1)
for lap in range(1, 6):
    model, loss = program.train(model, points, labels, steps=200)
    print(f"after {200 * lap} steps the loss is {loss:.3f}")
print(f"accuracy: {(program.classify(model, points) == labels).mean():.2f}")
