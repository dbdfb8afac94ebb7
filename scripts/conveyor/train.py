"""Trains model.tflite on the conveyor, in a few minutes on one core.

Needs TensorFlow 2.18 and OpenCV. From the top of the checkout: python -m scripts.conveyor.train
"""

import zipfile
from collections.abc import Iterator

import cv2
import numpy as np
import tensorflow as tf
from tensorflow import keras

from edged.core.geometry import WHOLE, intersection, share_inside
from scripts.conveyor.scene import LABELS, MODEL, Conveyor

SIDE, GRID = 160, 10
STEPS, BATCH = 3600, 16
FIRST_SEED, SCENES = 1000, 500  # The demo and the tests use lower seeds, which the model has never seen.
SIZES = ((320, 180), (640, 360), (640, 360), (640, 480), (1280, 720))
BOX_SCALE = 0.1  # Keeps the network's raw box values near 1.
CENTRES = (np.dstack(np.meshgrid(range(GRID), range(GRID))).reshape(-1, 2) + 0.5) / GRID

chance = np.random.default_rng(0)


def scene(seed: int) -> tuple[np.ndarray, list]:
    """A compressed picture, and the class and whole box of each part on its belt."""
    conveyor = Conveyor(seed, size=SIZES[seed % len(SIZES)])
    t = chance.uniform(0.5, 17)
    _, jpeg = cv2.imencode(".jpg", conveyor.picture(t), [cv2.IMWRITE_JPEG_QUALITY, chance.integers(25, 95)])
    near = [part for part in conveyor.parts if -0.1 < part.x(t) < 1.1]
    return cv2.imdecode(jpeg, cv2.IMREAD_COLOR), [(LABELS.index(p.label), conveyor.box(p, t)) for p in near]


def some_region(width: int, height: int) -> tuple[int, int, int, int]:
    """Left, top, width and height: the whole picture, or a part of it such as zoom would choose."""
    if chance.random() < 0.35:
        return 0, 0, width, height
    wide = round(width * np.exp(chance.uniform(np.log(0.075), 0)))
    high = min(height, round(wide * chance.choice([1, chance.uniform(0.5, 1.5)])))
    return chance.integers(width - wide + 1), chance.integers(height - high + 1), wide, high


def example(picture: np.ndarray, parts: list) -> tuple[np.ndarray, np.ndarray]:
    """A letterboxed region in other light, and the output that it should give."""
    height, width = picture.shape[:2]
    left, top, wide, high = some_region(width, height)
    size = np.round(np.array([wide, high]) * SIDE / max(wide, high)).astype(int)
    x, y = ((SIDE - size) * chance.choice([0.5, chance.random()], p=[0.7, 0.3])).astype(int)
    method = cv2.INTER_AREA if chance.random() < 0.6 else cv2.INTER_LINEAR
    view = cv2.resize(picture[top : top + high, left : left + wide], size, interpolation=method)
    gain = (chance.uniform(0.75, 1.25) * chance.uniform(0.93, 1.07, 3)).astype(np.float32)
    noise = (chance.random((*view.shape[:2], 1), np.float32) - 0.5) * chance.uniform(0, 24)
    canvas = np.full((SIDE, SIDE, 3), 114, np.float32)
    canvas[y : y + size[1], x : x + size[0]] = (view * gain + noise + chance.uniform(-15, 15)).clip(0, 255)

    target = np.zeros((GRID * GRID, 4 + len(LABELS)), np.float32)
    for class_id, box in parts:
        in_region = tuple(((np.reshape(box, (2, 2)) * (width, height) - (left, top)) / (wide, high)).flat)
        if share_inside(in_region, WHOLE) >= 0.4:
            corners = (np.reshape(intersection(in_region, WHOLE), (2, 2)) * size + (x, y)) / SIDE
            centre, sides = corners.mean(axis=0), corners[1] - corners[0]
            near = (abs(CENTRES - centre) <= np.maximum(0.6 / GRID, sides / 8)).all(axis=1)
            target[near] = [*centre, *sides, *np.eye(len(LABELS))[class_id]]
    return canvas / 255, target


def batches(scenes: list) -> Iterator[tuple[np.ndarray, ...]]:
    while True:
        examples = [example(*scenes[index]) for index in chance.integers(len(scenes), size=BATCH)]
        yield tuple(np.stack(column) for column in zip(*examples, strict=True))


def network() -> keras.Model:
    """For each cell of the grid: a raw box, and a logit for each class."""
    layers = [keras.Input((SIDE, SIDE, 3))]
    for filters, stride in ((8, 2), (16, 2), (32, 2), (32, 1), (48, 2), (48, 1), (48, 1), (48, 1)):
        layers += [
            keras.layers.Conv2D(filters, 3, stride, "same", use_bias=False),
            keras.layers.BatchNormalization(momentum=0.95),
            keras.layers.ReLU(),
        ]
    prior = keras.initializers.Constant([0, 0, 1.5, 1.5] + [-4] * len(LABELS))
    head = keras.layers.Conv2D(4 + len(LABELS), 1, kernel_initializer="zeros", bias_initializer=prior)
    return keras.Sequential([*layers, head])


def boxes_and_logits(raw_boxes: tf.Tensor, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """With a row for each cell, and boxes as fractions of the input."""
    origins = np.pad(CENTRES, ((0, 0), (0, 2))).astype(np.float32)
    boxes = tf.reshape(raw_boxes, (-1, GRID * GRID, 4)) * BOX_SCALE + origins
    return boxes, tf.reshape(logits, (-1, GRID * GRID, len(LABELS)))


def loss(target: tf.Tensor, raw: tf.Tensor) -> tf.Tensor:
    boxes, logits = boxes_and_logits(raw[..., :4], raw[..., 4:])
    holds_part = tf.reduce_max(target[..., 4:], axis=-1, keepdims=True)
    size = tf.reduce_mean(target[..., 2:4], axis=-1, keepdims=True) + 0.03
    misplaced = tf.reduce_sum(holds_part * tf.abs(boxes - target[..., :4]) / size)
    misnamed = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(target[..., 4:], logits))
    return (3 * misplaced + misnamed) / (tf.reduce_sum(holds_part) + 1)


def quantize(model: keras.Model, pictures: np.ndarray) -> bytes:
    """In YOLOv8's layout: [1, 4 + classes, cells] of centre x, centre y, width, height and scores."""
    picture = keras.Input((SIDE, SIDE, 3), batch_size=1, name="image")
    body, (kernel, bias) = keras.Sequential(model.layers[:-1]), model.layers[-1].get_weights()

    def as_yolo(features: tf.Tensor) -> tf.Tensor:
        # In one int8 tensor, the wide range of the logits would leave the boxes in steps of several pixels.
        heads = (tf.nn.conv2d(features, kernel[..., part], 1, "SAME") + bias[part] for part in np.s_[:4, 4:])
        boxes, logits = boxes_and_logits(*heads)
        return tf.transpose(tf.concat([tf.clip_by_value(boxes, 0, 1), tf.sigmoid(logits)], -1), (0, 2, 1))

    whole = keras.Model(picture, keras.layers.Lambda(as_yolo)(body(picture)))
    converter = tf.lite.TFLiteConverter.from_keras_model(whole)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([one[None]] for one in pictures)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def main() -> None:
    cv2.setNumThreads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    keras.utils.set_random_seed(0)
    scenes = [scene(FIRST_SEED + index) for index in range(SCENES)]
    model = network()
    rate = keras.optimizers.schedules.CosineDecay(0.0, STEPS - 100, warmup_target=6e-3, warmup_steps=100)
    model.compile(keras.optimizers.AdamW(rate, weight_decay=0.02), loss)
    model.fit(batches(scenes), epochs=12, steps_per_epoch=STEPS // 12, shuffle=False, verbose=2)
    MODEL.write_bytes(quantize(model, np.stack([example(*one)[0] for one in scenes[:300]])))
    with zipfile.ZipFile(MODEL, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), "\n".join(LABELS) + "\n")


if __name__ == "__main__":
    main()
