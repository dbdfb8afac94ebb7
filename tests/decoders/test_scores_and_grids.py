"""Classifiers, masks, pictures and raw outputs."""

import numpy as np
import pytest

from edged.core.errors import ModelError
from edged.decoders.raw import MAX_RAW_VALUES
from tests.support.models import Graph, echo_model, fixed_model


def scores(prediction):
    return [(entry.label, round(entry.score, 3)) for entry in prediction.classes]


def shares(prediction):
    return [(entry.label, entry.share) for entry in prediction.segments]


@pytest.mark.parametrize("last", ["FULLY_CONNECTED", "LOG_SOFTMAX", "edgetpu-custom-op"])
def test_logits_become_probabilities(decode, path, last):
    prediction = decode(path, np.log([[1, 6, 3]]), last=last, labels=["a", "b", "c"])
    assert scores(prediction) == [("b", 0.6), ("c", 0.3), ("a", 0.1)]


def test_probabilities_from_a_hidden_graph_are_left_alone(decode, path):
    prediction = decode(path, [[0.25, 0.75]], last="edgetpu-custom-op", labels=["a", "b"])
    assert scores(prediction) == [("b", 0.75), ("a", 0.25)]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ({}, ("0", "1")),
        ({"labels": ["shut", "open"]}, ("shut", "open")),
        ({"labels": ["open"]}, ("not open", "open")),
    ],
)
def test_single_sigmoid_gives_two_classes(predict, path, labels, names):
    prediction = predict(fixed_model(path, np.log([[1 / 4]]), last="LOGISTIC"), **labels)
    assert scores(prediction) == [(names[0], 0.8), (names[1], 0.2)]


def test_independent_sigmoids_are_not_made_to_sum_to_one(decode, path):
    prediction = decode(path, [[0.9, 0.1, 0.8, 0.2, 0.3, 0.4]], last="LOGISTIC")
    assert scores(prediction) == [("0", 0.9), ("2", 0.8), ("5", 0.4), ("4", 0.3), ("3", 0.2)]


def quarter_of_class_2():
    grid = np.zeros((1, 64, 64, 5))
    grid[0, :, :16, 2] = 1
    return grid


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)], ids=["channels last", "channels first"])
def test_segmentation_scores_give_shares_and_a_mask(decode, path, axes):
    prediction = decode(path, quarter_of_class_2().transpose(axes), last="CONV_2D")
    assert shares(prediction) == [("0", 0.75), ("2", 0.25)]
    assert prediction.mask[30, [15, 16]].tolist() == [2, 0]


def test_argmax_mask_is_named_from_a_list_without_the_background(predict, path):
    graph = Graph()
    graph.input((1, 64, 64, 3))
    mask = graph.apply(
        "ARG_MAX", [graph.constant(quarter_of_class_2()), graph.constant(3, "int32")], (1, 64, 64), "int64"
    )
    prediction = predict(graph.save(path, [mask]), labels=["a", "b", "c", "d"])
    assert shares(prediction) == [("background", 0.75), ("b", 0.25)]


def test_padding_is_no_part_of_a_share(decode, path):
    grid = np.zeros((1, 64, 64, 1))
    grid[0, :32] = 0.9
    grid[0, 48:] = 0.9
    wide = np.zeros((50, 100, 3), np.uint8)
    prediction = decode(path, grid, last="LOGISTIC", labels=["person"], fit="letterbox", rgb=wide)
    assert shares(prediction) == [("background", 0.5), ("person", 0.5)]


@pytest.mark.parametrize(
    ("last", "levels"),
    [
        ("TANH", [-1, -0.6, 1]),
        ("LOGISTIC", [0, 0.2, 1]),
        ("CONV_2D", [-3, 51, 260]),
        ("CONV_2D", [-0.1, 0.2, 1.1]),
    ],
)
def test_picture_output_is_scaled_from_its_own_range(decode, path, last, levels):
    image = decode(path, np.tile(levels, (1, 128, 128, 1)), last=last).image
    assert image.shape == (128, 128, 3)
    assert image[5, 5].tolist() == [0, 51, 255]


def test_bgr_picture_output_comes_back_as_rgb(predict, path):
    red = np.full((64, 64, 3), (255, 0, 0), np.uint8)
    np.testing.assert_array_equal(predict(echo_model(path, (1, 64, 64, 3)), red, channels="bgr").image, red)


def test_raw_outputs_are_dequantized_and_lose_the_batch_axis(predict, path):
    fixed_model(path, [[1.5, -2.0]], [[[0.5]]], dtype="int8", quantization=(0.5, 10))
    assert [values.tolist() for values in predict(path).tensors.values()] == [[1.5, -2.0], [[0.5]]]


def test_raw_output_past_the_limit_is_refused(decode, path):
    with pytest.raises(ModelError, match="past the limit of 2,500,000"):
        decode(path, np.zeros((1, MAX_RAW_VALUES + 1)))
