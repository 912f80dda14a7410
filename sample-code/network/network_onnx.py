"""The network of network.py on ONNX Runtime, which computes with the very NumPy arrays that are exposed."""

import os

# Or each run leaves another database of events, which would be judged as its output.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import carolfi
import onnxruntime
from network import BATCH, LAYERS, WIDTHS, classify, make_data, train
from onnx import TensorProto, helper, numpy_helper


def make_model(weights):
    nodes, value = [], "inputs"
    for layer in LAYERS:
        nodes.append(helper.make_node("Gemm", [value, f"{layer}.weight", f"{layer}.bias"], [layer]))
        value = layer
        if layer != LAYERS[-1]:
            value = f"{layer}.relu"
            nodes.append(helper.make_node("Relu", [layer], [value]))
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("inputs", TensorProto.FLOAT, (BATCH, WIDTHS[0]))],
        [helper.make_tensor_value_info(value, TensorProto.FLOAT, (BATCH, WIDTHS[-1]))],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()


def make_session(model, values):
    """The session borrows `values`, so they must outlive it."""
    options = onnxruntime.SessionOptions()
    # Either would compute with copies of the weights, and every fault in those would be masked.
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    for name, value in values.items():
        options.add_initializer(name, value)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def require_shared(weights, predict, inputs):
    """Fails unless a change of each array changes the scores."""
    scores = predict(inputs)
    for name, array in weights.items():
        saved = array.copy()
        array += 1
        changed = predict(inputs)
        array[...] = saved
        if (changed == scores).all():
            raise SystemExit(f"ONNX Runtime computes with a copy of {name}")


if __name__ == "__main__":
    training, test = make_data()
    weights = train(training)
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in weights.items()}
    session = make_session(make_model(weights), values)

    def predict(inputs):
        return session.run(None, {"inputs": inputs})[0]

    require_shared(weights, predict, test[0][0])
    carolfi.expose_all(weights)
    classify(predict, test)
