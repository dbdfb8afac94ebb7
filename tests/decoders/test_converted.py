"""Models as TensorFlow's converter writes them. tests/data/converted/make.py shows what each is."""

from pathlib import Path

import numpy as np
import pytest

from edged.decoders.input_format import PIXELS, SIGNED, UNIT
from tests.decoders.recipes import recipe_of

FOLDER = Path(__file__).parents[1] / "data" / "converted"


def quarter_red():
    rgb = np.full((32, 32, 3), (40, 200, 90), np.uint8)
    rgb[:, :8] = (170, 30, 60)  # Dark enough to be missed in any range but 0..1.
    return rgb


def shares(prediction):
    return {entry.label: entry.share for entry in prediction.segments}


@pytest.mark.parametrize(
    ("name", "scaling"),
    [
        ("plain", UNIT),
        ("plain_dynamic_range", UNIT),
        ("separable", SIGNED),
        ("rescaling", PIXELS),
        ("rescaling_float16", PIXELS),
        ("rescaling_dynamic_range", PIXELS),
        ("rescaling_signed", PIXELS),
        ("rescaling_resized", PIXELS),
        ("rescaling_gray", PIXELS),
        ("rescaling_from_unit", UNIT),
        ("resnet_preprocessing", PIXELS),
        ("standardized", UNIT),
        ("u_net_tanh", SIGNED),
    ],
)
def test_float_input_gets_the_range_that_its_first_layers_expect(name, scaling):
    recipe = recipe_of(FOLDER / f"{name}.tflite")
    assert recipe.picture.normalization == scaling
    assert "correct that with `normalize`" in recipe.guesses[-1]


@pytest.mark.parametrize(
    ("name", "red", "green"),
    [("sigmoid", "1", "0"), ("threshold", "1", "0"), ("softmax", "0", "1"), ("argmax", "0", "1")],
)
def test_u_net_gives_its_mask_with_no_settings(predict, name, red, green):
    assert shares(predict(FOLDER / f"u_net_{name}.tflite", quarter_red())) == {red: 0.25, green: 0.75}


def test_logits_of_three_classes_are_not_taken_for_a_picture(predict):
    assert recipe_of(FOLDER / "u_net_logits.tflite").decoder == "raw"
    named = predict(FOLDER / "u_net_logits.tflite", quarter_red(), labels=["red", "green", "blue"])
    assert shares(named) == {"red": 0.25, "green": 0.75}
