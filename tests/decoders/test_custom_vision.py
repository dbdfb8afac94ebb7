from edged import Model
from tests.decoders.recipes import recipe_of
from tests.support import needs
from tests.support.models import Graph


def test_an_export_is_decoded_as_its_readme_describes(tmp_path):
    graph, ends = Graph(), []
    graph.input((1, 320, 320, 3), name="image_tensor")
    for name, values, dtype in (
        ("detected_classes", [[1, 0, 0]], "int32"),
        ("detected_boxes", [[[0.1, 0.2, 0.3, 0.8], [0.5, 0.5, 0.9, 0.6], [0, 0, 1, 1]]], "float32"),
        ("detected_scores", [[0.9, 0.7, 0.1]], "float32"),
    ):
        shape = (1, 3, 4) if name == "detected_boxes" else (1, 3)
        inputs = [graph.constant(values, dtype), graph.constant(shape, "int32")]
        ends.append(graph.apply("RESHAPE", inputs, shape, dtype, name=name))
    path = graph.save(tmp_path / "model.tflite", ends)
    (tmp_path / "labels.txt").write_text("fork\nscissors\n")
    recipe = recipe_of(path)
    assert (str(recipe.picture.normalization), recipe.guesses) == ("{mean: 0, std: 1}", ())
    with Model(path) as model:
        found = model(needs.shared("data/images/bus.jpg")).detections
    assert [(each.label, [round(edge, 2) for edge in each.box]) for each in found] == [
        ("scissors", [0.1, 0.2, 0.3, 0.8]),
        ("fork", [0.5, 0.5, 0.9, 0.6]),
    ]
