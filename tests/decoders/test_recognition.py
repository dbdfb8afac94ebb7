import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edged.config.model import DECODERS
from edged.core.errors import ModelError
from edged.decoders.input_format import IMAGENET
from edged.imaging.fit import TensorFiller
from tests.decoders.recipes import recipe_of
from tests.support import needs
from tests.support.models import Graph, outline_model

HIDDEN = "edgetpu-custom-op"


def square(side, channels=3):
    return (1, side, side, channels)


FAMILIES = {
    "yolov8 of 1 class": (square(640), [(1, 5, 8400)], HIDDEN, "yolo"),
    "yolov8 of 80 classes, not square": ((1, 384, 640, 3), [(1, 84, 5040)], HIDDEN, "yolo"),
    "yolov8 transposed": (square(320), [(1, 2100, 84)], HIDDEN, "yolo"),
    "yolov5 of 2 classes": (square(640), [(1, 25200, 7)], HIDDEN, "yolo"),
    "yolov5 with a fourth grid": (square(1280), [(1, 102000, 85)], HIDDEN, "yolo"),
    "yolo with nms": ((1, 3, 640, 640), [(1, 300, 6)], "CONCATENATION", "yolo"),
    "yolo pose": (square(640), [(1, 56, 8400)], HIDDEN, "raw"),
    "yolo pose with nms": (square(640), [(1, 300, 57)], HIDDEN, "yolo_pose"),
    "yolo obb": (square(1024), [(1, 20, 21504)], HIDDEN, "raw"),
    "yolo obb with nms": (square(640), [(1, 300, 7)], HIDDEN, "raw"),
    "yolo seg": (square(640), [(1, 116, 8400), (1, 160, 160, 32)], HIDDEN, "yolo_segment"),
    "yolox": (square(416), [(1, 3549, 85)], HIDDEN, "raw"),
    "ssd without post-processing": (square(300), [(1, 1917, 4), (1, 1917, 91)], HIDDEN, "raw"),
    "transformer tokens": (square(224), [(1, 197, 768)], "ADD", "raw"),
    "text recogniser": ((1, 32, 128, 1), [(1, 32, 6)], "SOFTMAX", "raw"),
    "movenet of any size": ((1, -1, -1, 3), [(1, 6, 56)], "CONCATENATION", "pose"),
    "posenet heat maps": (square(257), [(1, 9, 9, 17)], "LOGISTIC", "raw"),
    "fomo": (square(96, 1), [(1, 12, 12, 3)], "SOFTMAX", "fomo"),
    "feature map": (square(224), [(1, 28, 28, 96)], "CONV_2D", "raw"),
    "segmentation of 3 classes": (square(128), [square(128)], "SOFTMAX", "segment"),
    "class scores with no batch axis": (square(128), [(128, 128, 21)], "SOFTMAX", "segment"),
    "palm detector": (square(192), [(1, 2016, 18), (1, 2016, 1)], "CONCATENATION", "raw"),
    "depth": (square(256), [square(256, 1)], "RELU", "raw"),
    "depth from a sigmoid": (square(256), [square(256, 1)], "LOGISTIC", "raw"),
    "depth without channels": (square(256), [(1, 256, 256)], "RELU", "raw"),
    "gray autoencoder": (square(28, 1), [square(28, 1)], "LOGISTIC", "raw"),
    "flat autoencoder": ((1, 28, 28), [(1, 784)], "LOGISTIC", "raw"),
    "super-resolution": (square(50), [square(200)], "CONV_2D", "image"),
    "embedding": (square(160), [(1, 128)], "FULLY_CONNECTED", "raw"),
    "pooled features": (square(224), [(1, 1, 1, 1280)], "AVERAGE_POOL_2D", "raw"),
    "regressor": (square(96), [(1, 1)], "FULLY_CONNECTED", "raw"),
    "imagenet logits": ((1, 3, 224, 224), [(1, 1000)], "FULLY_CONNECTED", "classify"),
    "gestures from an accelerometer": ((1, 128, 3), [(1, 4)], "SOFTMAX", "classify"),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_family_is_told_by_structure(path, name):
    takes, gives, last, decoder = FAMILIES[name]
    assert recipe_of(outline_model(path, takes, gives, last)).decoder == decoder


@pytest.mark.parametrize(
    ("gives", "quantization", "decoder"),
    [
        ((1, 7), (1 / 256, 0), "classify"),
        ((1, 12, 12, 2), (1 / 256, 0), "fomo"),
        ((1, 1024), (0.0235, 0), "raw"),
    ],
)
def test_compiled_model_is_told_by_its_outputs_quantization(path, gives, quantization, decoder):
    assert (
        recipe_of(outline_model(path, square(96), [gives], HIDDEN, "uint8", quantization)).decoder == decoder
    )


@pytest.mark.parametrize(
    ("widths", "decoder"),
    [((4, 12), "yolo"), ((4, 52), "yolo"), ((4, 1, 12), "raw"), ((4, 3, 1), "yolo_obb")],
)
def test_yolo_head_with_more_than_boxes_and_classes_is_not_a_detector(path, widths, decoder):
    graph = Graph()
    graph.input(square(320))
    parts = [graph.tensor((1, width, 2100)) for width in widths]
    graph.save(path, [graph.apply("CONCATENATION", parts, (1, sum(widths), 2100), axis=1)])
    assert recipe_of(path).decoder == decoder


def test_export_for_another_task_is_not_a_detector(path):
    notes = {"temp_meta.txt": "{'task': 'unheard of', 'names': {0: 'hand'}}"}
    assert recipe_of(outline_model(path, square(320), [(1, 68, 2100)], files=notes)).decoder == "raw"
    with pytest.raises(ModelError, match="exported for the task 'detect', not 'unheard of'"):
        recipe_of(path, decoder="yolo")


@pytest.mark.parametrize("decoder", sorted(set(DECODERS) - {"auto", "classify", "raw"}))
def test_forced_decoder_that_cannot_fit_says_what_it_needs(path, decoder):
    outline_model(path, square(96), [(1, 10)], "SOFTMAX")
    with pytest.raises(ModelError, match=rf"decoder {decoder} needs .* gives \[1, 10\]"):
        recipe_of(path, decoder=decoder)


def test_one_name_does_not_make_a_measurement_a_classifier(path):
    assert (
        recipe_of(outline_model(path, square(96), [(1, 1)], "FULLY_CONNECTED"), labels=["age"]).task == "raw"
    )


def test_forced_decoder_settles_a_doubt(path):
    assert (
        recipe_of(outline_model(path, square(96), [(1, 7)], "FULLY_CONNECTED"), decoder="classify").task
        == "classify"
    )


SHAPES = st.lists(st.sampled_from([-1, 0, 1, 1, 1, 2, 3, 4, 6, 16, 17, 32, 57, 64, 84, 300, 896]), max_size=5)


@given(SHAPES | st.just(square(64)), st.lists(SHAPES, min_size=1, max_size=4), st.sampled_from(DECODERS))
def test_any_shapes_are_recognised_or_refused_by_cause(tmp_path_factory, takes, gives, decoder):
    path = outline_model(tmp_path_factory.getbasetemp() / "shapes.tflite", takes, gives)
    try:
        assert recipe_of(path, decoder=decoder).reasons
    except ModelError as error:
        assert str(error).startswith(f"decoder {decoder} needs")


def test_real_models_of_no_family_are_raw():
    for name in ("ad01_int8", "split_concat", "model_invoking_error"):
        assert recipe_of(needs.shared(f"data/models/{name}.tflite")).decoder == "raw"


@pytest.mark.parametrize("dtype", ["int4", "bfloat16", "resource", "variant"])
def test_output_of_a_type_that_numpy_lacks_is_raw(path, dtype):
    assert recipe_of(outline_model(path, square(96), [(1, 7)], "SOFTMAX", dtype)).decoder == "raw"


def test_huge_input_is_refused(path):
    with pytest.raises(ModelError, match="limit of 4096"):
        recipe_of(outline_model(path, square(50_000), [(1, 2)]))


def classifier(path, shape, dtype="float32", quantization=None):
    graph = Graph()
    features = graph.apply("DEPTHWISE_CONV_2D", [graph.input(shape, dtype, quantization)], (1, 2))
    return graph.save(path, [graph.apply("SOFTMAX", [features], (1, 2))])


def filled(path, colour, **settings):
    picture = recipe_of(path, **settings).picture
    return TensorFiller(picture).fill(np.full((*picture.size[::-1], 3), colour, np.uint8))


@pytest.mark.parametrize(
    ("dtype", "quantization", "stored"),
    [
        ("uint8", (1 / 128, 128), [0, 100, 255]),
        ("uint8", (1 / 255, 0), [0, 100, 255]),
        ("uint8", None, [0, 100, 255]),
        ("int8", (1 / 255, -128), [-128, -28, 127]),
        ("int8", (2 / 255, -1), [-128, -28, 127]),
        ("int8", (1, -128), [-128, -28, 127]),
        ("int8", None, [-128, -28, 127]),
        ("int8", (0.9 / 255, -128), [-128, -17, 127]),  # Calibrated on pictures with no white.
        ("int8", (0.018658, -14), [-128, -29, 127]),  # ImageNet's: (100/255 - 0.456) / 0.224 = -0.285
        ("int16", (1 / 32767, 0), [-32767, -7067, 32767]),
        ("int32", None, [0, 100, 255]),
        ("float32", None, [-1, 100 / 127.5 - 1, 1]),
        ("float16", None, [-1, 100 / 127.5 - 1, 1]),
    ],
)
def test_pixels_are_stored_as_the_input_wants_them(path, dtype, quantization, stored):
    tensor = filled(classifier(path, square(8), dtype, quantization), (0, 100, 255))
    assert tensor.dtype == dtype
    assert tensor[0, 3, 3].tolist() == pytest.approx(stored, abs=1e-3)


@pytest.mark.parametrize(
    "shape", [(1, 8, 12, 3), (1, 3, 8, 12), (1, 8, 12, 1), (1, 1, 8, 12), (1, 8, 12), (8, 12, 3), (3, 8, 12)]
)
def test_picture_fills_any_layout(path, shape):
    tensor = filled(classifier(path, shape), (200, 0, 0), normalize={"mean": 0, "std": 1})
    assert tensor.shape == shape
    red = tensor.take(0, shape.index(3)) if 3 in shape else tensor
    assert (red == (200 if 3 in shape else 60)).all()  # Red is 30% of gray.


def test_settings_override_the_guess(path):
    settings = {"normalize": {"mean": [10, 20, 30], "std": 2}, "channels": "bgr"}
    assert filled(classifier(path, square(8)), (50, 100, 200), **settings)[0, 0, 0].tolist() == [95, 40, 10]
    assert recipe_of(path, **settings).guesses == ()
    assert "correct that with `normalize`" in recipe_of(path).guesses[0]


def test_long_series_of_readings_is_no_picture(path):
    assert recipe_of(classifier(path, (1, 128, 9))).picture is None


def test_teachable_machine_gets_a_centre_crop_from_minus_one_to_one():
    path = needs.shared("data/models/model_unquant.tflite")
    assert recipe_of(path).picture.fit == "crop"
    assert filled(path, (0, 255, 0))[0, 0, 0].tolist() == [-1, 1, -1]


def network(path, steps, takes=(1, 3, 224, 224), classes=1000, files=None):
    graph = Graph()
    tensor = graph.input(takes)
    for step in steps:
        tensor = graph.apply(step, [tensor], (1, classes))
    return graph.save(path, [tensor], files)


@pytest.mark.parametrize("told_by", ["metadata", "structure"])
def test_ultralytics_classifier_gets_a_centre_crop_from_zero_to_one(path, told_by):
    if told_by == "metadata":
        notes = {"metadata.json": '{"task": "classify", "names": {"0": "good", "1": "bad"}}'}
        network(path, ["CONV_2D", "SOFTMAX"], classes=2, files=notes)
    else:
        network(path, (["CONV_2D", "LOGISTIC", "MUL"] * 6 + ["CONCATENATION"]) * 4 + ["SOFTMAX"])
    assert recipe_of(path).picture.fit == "crop"
    assert filled(path, (0, 255, 51))[0, :, 0, 0].tolist() == pytest.approx([0, 1, 0.2])


def test_any_other_classifier_sees_the_whole_picture(path):
    picture = recipe_of(network(path, ["CONV_2D", "LOGISTIC", "MUL", "MEAN"] * 24 + ["SOFTMAX"])).picture
    assert (picture.fit, picture.normalization) == ("stretch", IMAGENET)


def test_a_taught_detector_gets_the_pixels_that_it_was_taught_on_whatever_its_base(path):
    """`edged teach` gives the base each pixel as it is, also where its range is near to ImageNet's."""
    graph = Graph()
    picture = graph.input((1, 32, 32, 3), "uint8", (0.017, 120))
    shapes = {"centres": (1, 2, 2, 1), "boxes": (1, 2, 2, 4)}
    graph.save(path, [graph.apply("LOGISTIC", [picture], shape, name=name) for name, shape in shapes.items()])
    assert (recipe_of(path).decoder, recipe_of(path).guesses) == ("centres", ())
    assert filled(path, (0, 100, 255))[0, 0, 0].tolist() == [0, 100, 255]
