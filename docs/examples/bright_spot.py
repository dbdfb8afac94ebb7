import numpy as np


class BrightSpot:
    """Reads a heat map of [1, rows, columns, classes], and reports the hottest cell of each class."""

    task = "detect"
    fit = "letterbox"  # Optional; the default is stretch.

    def decode(self, outputs):
        (heat,) = outputs.values()
        _, rows, columns, classes = heat.shape
        found = []
        for class_id in range(classes):
            cells = heat[0, :, :, class_id]
            y, x = np.unravel_index(cells.argmax(), cells.shape)
            box = [x / columns, y / rows, (x + 1) / columns, (y + 1) / rows]
            found.append({"class": class_id, "score": cells[y, x], "box": box})
        return found
