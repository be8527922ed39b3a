"""Traced pipelines: a Python function's calls of entries, joined into one plan.

`trace` records the calls. `execution` cuts them into segments, wherever the host must see a value.
`joining` gives a segment its buffers for one set of shapes, and `encoder` or `chain` runs it.
"""

from wyn.runtime.pipelines.pipeline import Pipeline, pipeline

__all__ = ["Pipeline", "pipeline"]
