"""A float32 network that learns to tell ten noisy patterns apart, and then classifies batches of them in a window."""

import os

# A campaign already has a run on each core, where BLAS threads would spend the window waiting for each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import carolfi
import numpy as np

WIDTHS = (256, 128, 64, 10)
LAYERS = ("fc1", "fc2", "fc3")
BATCH = 32
TRAINING_BATCHES = 200
TEST_BATCHES = 400
LEARNING_RATE = 0.05


def make_data():
    """Batches of inputs and their classes, for training and for the test."""
    random = np.random.default_rng(1)
    patterns = random.standard_normal((WIDTHS[-1], WIDTHS[0]), np.float32)
    classes = random.integers(len(patterns), size=(TRAINING_BATCHES + TEST_BATCHES, BATCH))
    inputs = patterns[classes] + random.standard_normal((*classes.shape, WIDTHS[0]), np.float32)
    batches = list(zip(inputs, classes))
    return batches[:TRAINING_BATCHES], batches[TRAINING_BATCHES:]


def activations(weights, inputs):
    """The inputs, each hidden layer's values, and the scores."""
    values = [inputs]
    for layer in LAYERS:
        sums = values[-1] @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"]
        values.append(sums if layer == LAYERS[-1] else np.maximum(sums, 0))
    return values


def train(batches):
    """Gradient descent on the cross-entropy."""
    random = np.random.default_rng(2)
    weights = {}
    for layer, rows, columns in zip(LAYERS, WIDTHS, WIDTHS[1:]):
        weights[f"{layer}.weight"] = random.standard_normal((rows, columns), np.float32) * (2 / rows) ** 0.5
        weights[f"{layer}.bias"] = np.zeros(columns, np.float32)
    for inputs, classes in batches:
        *values, scores = activations(weights, inputs)
        error = np.exp(scores - scores.max(axis=1, keepdims=True))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(BATCH), classes] -= 1
        error *= LEARNING_RATE / BATCH
        for layer, value in zip(reversed(LAYERS), reversed(values)):
            earlier_error = error @ weights[f"{layer}.weight"].T * (value > 0)
            weights[f"{layer}.weight"] -= value.T @ error
            weights[f"{layer}.bias"] -= error.sum(axis=0)
            error = earlier_error
    return weights


def classify(predict, batches):
    # A fault may well overflow.
    with np.errstate(all="ignore"), carolfi.window():
        scores = [predict(inputs) for inputs, _ in batches]
    labels = np.argmax(scores, axis=2)
    for label, score in zip(labels.tolist(), np.max(scores, axis=2).tolist()):
        print("label" + " %d" * BATCH % tuple(label))
        print("score" + " %.5f" * BATCH % tuple(score))
    print(f"accuracy {np.mean(labels == [classes for _, classes in batches]):.2%}")


if __name__ == "__main__":
    training, test = make_data()
    weights = train(training)
    carolfi.expose_all(weights)
    classify(lambda inputs: activations(weights, inputs)[-1], test)
