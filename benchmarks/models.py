"""Time three models with secret inputs and secret weights, all parties in one process.

The networks come from Hugging Face: `pip install huggingface_hub safetensors pillow`. Each model
runs in a process of its own, so that its peak memory is its own. "Products" is the time of the
model's secure matrix products alone: the same shapes, types and owners, with nothing between them.
Embedding look-ups do not count as products.
"""

import argparse
import collections
import functools
import json
import multiprocessing
import resource
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import tercet as tc
import tercet.onnx
from tercet.onnx.prediction import prediction

client, owner, third = tc.hosts("client", "owner", "helper")
Case = tuple[onnx.ModelProto, list[Any]]
SENTENCE = (
    "three hospitals want to learn from all of their patients together , but no hospital may show "
    "its own records to the others or to anyone in the world ."
)


def trees() -> Case:
    from skl2onnx import to_onnx
    from sklearn.datasets import make_classification
    from sklearn.ensemble import GradientBoostingClassifier

    x, y = make_classification(12_000, 30, n_informative=10, random_state=0)
    x = x.astype(np.float32)
    model = GradientBoostingClassifier(n_estimators=100, max_depth=6, random_state=0)
    return to_onnx(model.fit(x[:2000], y[:2000]), x[:1], options={"zipmap": False}), [x[2000:]]


def resnet() -> Case:
    """The graph that PyTorch exports, in which batch normalisation is part of the convolutions."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from sklearn.datasets import load_sample_image

    state = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes, weights = [], []

    def node(op: str, *operands: Any, **attributes: Any) -> str:
        names = []
        for x in operands:
            if not isinstance(x, str):
                weights.append(numpy_helper.from_array(x, f"weight{len(weights)}"))
            names.append(x if isinstance(x, str) else weights[-1].name)
        nodes.append(helper.make_node(op, names, [f"value{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def convolved(x: str, name: str, norm: str, stride: int) -> str:
        factor = state[f"{norm}.weight"] / np.sqrt(state[f"{norm}.running_var"] + 1e-5)
        w = state[f"{name}.weight"] * factor[:, None, None, None]
        b = state[f"{norm}.bias"] - state[f"{norm}.running_mean"] * factor
        return node("Conv", x, w, b, strides=[stride] * 2, pads=[w.shape[2] // 2] * 4)

    x = node("Relu", convolved("image", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{k}" for layer in range(1, 5) for k in range(2)):
        shrinks = f"{block}.downsample.0.weight" in state
        y = node("Relu", convolved(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks))
        y = convolved(y, f"{block}.conv2", f"{block}.bn2", 1)
        x = convolved(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = node("Relu", node("Add", x, y))
    x = node("Flatten", node("GlobalAveragePool", x))
    x = node("Gemm", x, state["fc.weight"], state["fc.bias"], transB=1)
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in [("image", [1, 3, 224, 224]), (x, [1, 1000])]
    ]
    graph = helper.make_graph(nodes, "resnet18", *ports, weights)
    image = load_sample_image("flower.jpg")[100:324, 200:424] / 255
    image = ((image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model, [np.ascontiguousarray(image[None], np.float32)]


def minilm() -> Case:
    from huggingface_hub import hf_hub_download

    name = "Xenova/all-MiniLM-L6-v2"
    words = json.loads(Path(hf_hub_download(name, "tokenizer.json")).read_bytes())["model"]["vocab"]
    ids = np.array([[words[word] for word in ["[CLS]", *SENTENCE.split(), "[SEP]"]]])
    model = onnx.load(hf_hub_download(name, "onnx/model.onnx"))
    return model, [ids, np.ones_like(ids), np.zeros_like(ids)]


CASES = {
    "trees": ("100 trees of depth 6, 10,000 rows", trees),
    "resnet": ("ResNet-18, one image", resnet),
    "minilm": ("all-MiniLM-L6-v2, 32 tokens", minilm),
}


def timed(call: Callable[[], Any], repeat: int) -> tuple[float, Any]:
    """The best time after a first call, which compiles, and the result."""
    result = call()
    return min(timeit.repeat(call, number=1, repeat=repeat)), result


def products_alone(computation: tc.Computation, arguments: Sequence[Any], repeat: int) -> float:
    """Secret operands come as kept secrets and the results are kept, so nothing else is timed."""
    nodes = computation.prepare(tuple(arguments), {})[0].trace.program.nodes
    products = collections.Counter(
        tuple((x.shape, x.is_secret) for x in node.args) for node in nodes if node.op == "matmul"
    )
    mpc, random, total = computation.on, np.random.default_rng(0), 0.0
    kept = tc.computation(on=mpc, inputs={"x": client, "y": owner})(lambda x, y: tc.keep(x * y))
    for operands, count in products.items():
        values = [random.uniform(-1, 1, shape) for shape, _ in operands]
        owners = {}
        for k, (_, is_secret) in enumerate(operands):
            owners["xy"[k]] = mpc if is_secret else owner
            values[k] = kept(values[k], 1.0) if is_secret else values[k]
        product = tc.computation(on=mpc, inputs=owners)(lambda x, y: tc.keep(x @ y))
        total += count * timed(functools.partial(product, *values), repeat)[0]
    return total


def measured(name: str, repeat: int) -> str:
    title, make = CASES[name]
    message, inputs = make()
    feed = {port.name: x for port, x in zip(message.graph.input, inputs, strict=True)}
    expected = onnxruntime.InferenceSession(message.SerializeToString()).run(None, feed)
    arguments = [tercet.onnx.load(message), *inputs]
    computation = prediction(arguments[0], tc.Input(client), tc.Input(owner), third)
    start, cost = time.perf_counter(), computation.explain(*arguments)
    compiling = time.perf_counter() - start
    seconds, results = timed(lambda: computation(*arguments), repeat)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    error = max(abs(x - y).max() for x, y in zip(results.values(), expected, strict=True))
    cells = [title, f"{compiling:.1f}", f"{seconds:.2f}", f"{cost.rounds:,}"]
    cells += [f"{cost.bytes / 1e6:,.0f}", f"{peak / 1e9:.1f}", f"{error:.0e}"]
    if name == "trees":
        return f"| {' | '.join(cells)} | | |"
    alone = products_alone(computation, arguments, repeat)
    return f"| {' | '.join(cells)} | {alone:.2f} | {seconds / alone:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    print(
        "| Model | Compiling, s | Time, s | Rounds | Traffic, MB | Peak memory, GB "
        "| Against ONNX Runtime | Products, s | Time / products |\n|---|" + "--:|" * 8
    )
    for name in options.only or CASES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(measured, name, options.repeat).result(), flush=True)


if __name__ == "__main__":
    main()
