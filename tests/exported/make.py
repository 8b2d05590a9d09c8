"""Train and export the models in this folder, each beside its library's own predictions.

It needs: torch onnxscript keras tensorflow-cpu tf2onnx xgboost-cpu lightgbm onnxmltools onnxruntime
All data is random, and made here.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx

HERE = Path(__file__).parent


def keep(name, model, inputs, outputs):
    for node in model.graph.node:  # They hold the stack traces of the export.
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    del model.graph.value_info[:]
    onnx.save(model, HERE / f"{name}.onnx")
    arrays = {f"input_{k}": x for k, x in enumerate(inputs)}
    arrays |= {f"output_{k}": x for k, x in enumerate(outputs)}
    np.savez_compressed(HERE / f"{name}.npz", **arrays)


def table(seed, rows=400):
    """Few distinct values, so that many sit on a threshold; a tiny column; some NaN."""
    random = np.random.default_rng(seed)
    x = np.round(random.normal(size=(rows, 5)), 1)
    x[:, 4] = random.integers(0, 8, rows)
    score = x[:, 0] * x[:, 1] + x[:, 2] + x[:, 3] + np.isin(x[:, 4], [1, 4, 6])
    x[:, 2] *= 1e-12
    x[:, :4][random.random((rows, 4)) < 0.1] = np.nan
    return x.astype(np.float32), score


def boosted():
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    (x, score), rows = table(0), table(1, 60)[0]
    targets = {"regressor": score, "binary": score > 0, "classes": np.digitize(score, [-0.5, 1])}
    types = [("x", FloatTensorType([None, 5]))]
    for kind, y in targets.items():
        settings = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
        is_regressor = kind == "regressor"
        y = y if is_regressor else y.astype(int)
        first = (xgboost.XGBRegressor if is_regressor else xgboost.XGBClassifier)(**settings)
        second = (lightgbm.LGBMRegressor if is_regressor else lightgbm.LGBMClassifier)(
            **settings, verbose=-1, min_data_per_group=5, cat_smooth=1, cat_l2=1
        )
        first.fit(x, y)
        second.fit(x, y, categorical_feature=[4] if is_regressor else "auto")
        for name, model, convert in [
            ("xgboost", first, onnxmltools.convert_xgboost),
            ("lightgbm", second, onnxmltools.convert_lightgbm),
        ]:
            predicted = model.predict(rows)
            outputs = (
                [predicted[:, None]] if is_regressor else [predicted, model.predict_proba(rows)]
            )
            keep(f"{name}_{kind}", convert(model, initial_types=types), [rows], outputs)


def pytorch():
    import torch
    from torch import nn

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.places = nn.Embedding(20, 8), nn.Embedding(6, 8)
            self.layer = nn.TransformerEncoderLayer(
                8, 2, 16, activation="gelu", batch_first=True, layer_norm_eps=1e-12
            )

        def forward(self, ids, mask):
            x = self.words(ids) + self.places(torch.arange(ids.shape[1]))
            x = self.layer(x, src_key_padding_mask=mask == 0)
            return nn.functional.normalize(x[:, 0])

    class Attention(nn.Module):
        """With the additive mask of BERT."""

        def __init__(self):
            super().__init__()
            self.words, self.mix = nn.Embedding(20, 8), nn.Linear(8, 24)
            self.norm = nn.LayerNorm(8, eps=1e-12)

        def forward(self, ids, mask):
            hidden = (1.0 - mask[:, None, :].float()) * torch.finfo(torch.float32).min
            q, k, v = self.mix(self.norm(self.words(ids))).chunk(3, -1)
            weights = torch.softmax(q @ k.transpose(1, 2) / 8**0.5 + hidden, -1)
            return nn.functional.gelu(weights @ v)

    torch.manual_seed(0)
    perceptron = nn.Sequential(
        *[nn.Linear(5, 8), nn.LeakyReLU(0.137), nn.Linear(8, 6), nn.Tanh()],
        *[nn.Linear(6, 3), nn.LogSoftmax(1)],
    )
    convolutional = nn.Sequential(
        *[nn.Conv2d(2, 4, 3, padding=1), nn.ReLU(), nn.BatchNorm2d(4), nn.MaxPool2d(3, 2, 1)],
        *[nn.Conv2d(4, 4, 3, groups=2), nn.ReLU6(), nn.AdaptiveAvgPool2d(1), nn.Flatten()],
        nn.Linear(4, 3),
    )
    convolutional(torch.randn(16, 2, 8, 8))  # Moves the running statistics.
    ids, mask = torch.randint(20, (2, 6)), torch.tensor([[1] * 6, [1] * 4 + [0] * 2])
    for name, module, inputs, settings in [
        ("perceptron", perceptron, (torch.randn(4, 5),), {"dynamo": True}),
        ("convolutional", convolutional, (torch.randn(2, 2, 8, 8),), {"dynamo": True}),
        ("encoder", Encoder(), (ids, mask), {"dynamo": True}),
        ("encoder_scripted", Encoder(), (ids, mask), {"dynamo": False, "opset_version": 17}),
        ("attention", Attention(), (ids, mask), {"dynamo": False, "opset_version": 11}),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            torch.onnx.export(module.eval(), inputs, path := f"{folder}/model.onnx", **settings)
            outputs = [module(*inputs).detach().numpy()]
            keep(f"pytorch_{name}", onnx.load(path), [x.numpy() for x in inputs], outputs)


def keras_models():
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    rows, images = random.normal(5, 3, (4, 5)), random.normal(size=(2, 8, 8, 2))
    perceptron = keras.Sequential(
        [
            *[keras.Input((5,)), layers.Rescaling(1 / 3, -5 / 3)],
            *[layers.Dense(8, "elu"), layers.Dropout(0.5), layers.Dense(3, "softmax")],
        ]
    )
    convolutional = keras.Sequential(
        [
            *[keras.Input((8, 8, 2)), layers.Conv2D(4, 3, 2, "same", activation="relu")],
            *[layers.BatchNormalization(), layers.MaxPooling2D(), layers.DepthwiseConv2D(1)],
            *[layers.AveragePooling2D(2, 1, "same"), layers.Flatten(), layers.Dense(1, "sigmoid")],
        ]
    )
    tokens = keras.Input((6,), dtype="int32")
    x = layers.Embedding(20, 8, mask_zero=True)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
    encoder = keras.Model(tokens, layers.Dense(3, "gelu")(x))
    ids = np.array([[3, 1, 19, 7, 7, 2], [5, 9, 4, 1, 0, 0]], np.int32)
    for name, model, x in [
        ("perceptron", perceptron, rows.astype(np.float32)),
        ("convolutional", convolutional, images.astype(np.float32)),
        ("encoder", encoder, ids),
    ]:
        outputs = [np.asarray(model(x))]
        with tempfile.TemporaryDirectory() as folder:
            model.export(path := f"{folder}/model.onnx", format="onnx")
            keep(f"keras_{name}", onnx.load(path), [x], outputs)


if __name__ == "__main__":
    boosted()
    pytorch()
    keras_models()
