"""Writes the models beside this file, with TensorFlow 2.18's own converter.

The classifiers are untrained: what matters is what the converter makes of their first layers.
In the U-Nets, the score of class n is high where channel n of the picture is.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def save(name, model, weights=None):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if weights:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16] if weights == "float16" else []
    Path(__file__).with_name(f"{name}.tflite").write_bytes(converter.convert())


def classifier(*first, convolution=layers.Conv2D, kernel=3):
    body = convolution(8, kernel, padding="same", activation="relu"), layers.GlobalAveragePooling2D()
    return keras.Sequential([keras.Input((32, 32, 3)), *first, *body, layers.Dense(3, activation="softmax")])


def mix(features, weights, bias, activation):
    fixed = keras.initializers.Constant
    start = {"kernel_initializer": fixed(weights[None, None]), "bias_initializer": fixed(bias)}
    return layers.Conv2D(weights.shape[1], 1, activation=activation, **start)(features)


def u_net(classes, activation, *last):
    picture = keras.Input((32, 32, 3))
    fine = mix(picture, np.eye(3), 0, "relu")
    joined = layers.Concatenate()([fine, layers.UpSampling2D()(layers.MaxPooling2D()(fine))])
    answer = mix(joined, np.vstack([np.eye(3, classes)] * 2) * 3, -3, activation)
    for step in last:
        answer = layers.Lambda(step)(answer)
    return keras.Model(picture, answer)


keras.utils.set_random_seed(0)
save("plain", classifier())
save("plain_dynamic_range", classifier(kernel=7), "int8")
save("separable", classifier(convolution=layers.SeparableConv2D))
save("rescaling", classifier(layers.Rescaling(1 / 255)))
save("rescaling_float16", classifier(layers.Rescaling(1 / 255)), "float16")
save("rescaling_dynamic_range", classifier(layers.Rescaling(1 / 255), kernel=7), "int8")
save("rescaling_signed", classifier(layers.Rescaling(1 / 127.5, -1)))
save("rescaling_resized", classifier(layers.Resizing(16, 16), layers.Rescaling(1 / 255)))
save("rescaling_from_unit", classifier(layers.Rescaling(2, -1), convolution=layers.SeparableConv2D))
save("resnet_preprocessing", classifier(layers.Lambda(keras.applications.resnet.preprocess_input)))
standardized = layers.Normalization(mean=[0.485, 0.456, 0.406], variance=[0.05] * 3)
save("standardized", classifier(standardized, convolution=layers.SeparableConv2D))
flat = layers.Rescaling(1 / 255), layers.Flatten(), layers.Dense(3, activation="softmax")
save("rescaling_gray", keras.Sequential([keras.Input((8, 8)), *flat]))

save("u_net_sigmoid", u_net(1, "sigmoid"))
save("u_net_threshold", u_net(1, "sigmoid", lambda scores: tf.cast(scores > 0.5, tf.float32)))
save("u_net_softmax", u_net(3, "softmax"))
save("u_net_logits", u_net(3, None))
save("u_net_argmax", u_net(3, None, lambda scores: tf.cast(tf.argmax(scores, -1), tf.uint8)[..., None]))
save("u_net_tanh", u_net(3, "tanh"))
