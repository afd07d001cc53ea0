"""Billions of operations a second that OpenVINO reaches on BERT's two widest products alone."""

import sys

import numpy as np
from timing import rate

from chid.inference.openvino_engine import compile_engine, openvino

(precision,) = sys.argv[1:]
random, ops = np.random.default_rng(0), openvino.opset13
shapes = [(768, 3072), (3072, 768)] * 6
batch = {"x": random.standard_normal((8, 64, 768), np.float32)}
node = first = ops.parameter([-1, -1, 768], np.float32, name="x")  # dynamic, as in an export
for shape in shapes:
    weight = random.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
    node = ops.matmul(node, ops.constant(weight), False, False)
graph = openvino.Model([node], [first])
if precision == "int8":
    import nncf

    graph = nncf.quantize(graph, nncf.Dataset([batch]), subset_size=1)
engine = compile_engine(graph, precision)
operations = sum(2 * 512 * rows * columns for rows, columns in shapes) / 1e9
list(engine([batch] * 4))
# The best of several spells: other tenants of a machine can only lower its rate.
print(max(rate(lambda: operations * len(list(engine([batch] * 16))), 1) for _ in range(5)))
