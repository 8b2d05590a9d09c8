"""Small ONNX graphs, and runs in which Alice has the inputs and Bob has the model."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import tercet as tc
from support import HOSTS, alice, bob, run_proved


def graph_of(nodes, inputs, weights=(), outputs=("y",), opset=21):
    """`inputs` holds a sample of each, by name."""
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
        )
        for name, x in inputs.items()
    ]
    tensors = [numpy_helper.from_array(np.asarray(x), name) for name, x in dict(weights).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 3)]
    graph = helper.make_graph(nodes, "test", ports, results, tensors)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def joint(*, is_private=True, is_shared=False, dtype=None, bound=None):
    """It takes the model and up to three inputs."""
    inputs = dict.fromkeys("xyz", alice) | ({"model": tc.Input(bob, bound)} if is_private else {})

    @tc.computation(on=tc.replicated(*HOSTS, dtype=dtype), inputs=inputs)
    def predict(model, x, y=0, z=0):
        given = [x, y, z][: len(model.inputs)]
        return tc.reveal(model(*(tc.share(given) if is_shared else given)), to=alice)

    return predict


def predicted(model, *inputs, **settings):
    return run_proved(joint(**settings), model, *inputs, tuned=False)


def onnx_runtime(message, *inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(message.SerializeToString(), options)
    return session.run(None, {x.name: y for x, y in zip(session.get_inputs(), inputs, strict=True)})


def assert_agree(results, expected, tolerance=1e-5):
    results = results if isinstance(results, tuple) else [results]
    for result, wanted in zip(results, expected, strict=True):
        assert np.shape(result) == np.shape(wanted)
        if np.asarray(wanted).dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(result, wanted)
