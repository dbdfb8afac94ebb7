"""The labels that a camera's settings name, held against those that its model can give."""

from collections.abc import Iterable, Sequence

from edged.config.camera import ANY_LABEL, CameraConfig, LineConfig, ZoneConfig
from edged.core.errors import KeyPath, suggestion

_SHOWN = 8


def named_labels(camera: CameraConfig) -> list[str]:
    """The model's labels that a camera's settings name. The names that `merge` makes are not among them."""
    members = [label for labels in camera.merge.values() for label in labels if label != ANY_LABEL]
    shapes: list[ZoneConfig | LineConfig] = [*camera.zones.values(), *camera.lines.values()]
    others = [
        *(camera.objects or ()),
        *(label for shape in shapes for label in shape.objects or ()),
        *(label for label in camera.threshold if label != "default"),
        *camera.classify,
    ]
    return list(dict.fromkeys([*members, *(label for label in others if label not in camera.merge)]))


def respelled(
    camera: CameraConfig, labels: Sequence[str], zone_labels: Sequence[str] = ()
) -> tuple[CameraConfig, list[tuple[KeyPath, str]]]:
    """The camera with each label spelt as the model spells it, and the labels that could never match."""
    mistakes: list[tuple[KeyPath, str]] = []

    def spelt(label: str, where: KeyPath, known: Sequence[str], otherwise: str) -> str:
        if label in known or (label.isdecimal() and not labels):
            return label
        if same := [name for name in known if name.casefold() == label.casefold()]:
            return same[0]
        merged = [name for name, members in merge.items() if label.casefold() in map(str.casefold, members)]
        if merged := merged or (rest if label.casefold() in map(str.casefold, labels) else []):
            mistakes.append((where, f"{label} is merged into {merged[0]}; name that instead"))
        else:
            mistakes.append((where, f"{otherwise} {label}{_hint(label, known)}"))
        return label

    def all_spelt(
        names: Iterable[str], where: KeyPath, known: Sequence[str], otherwise: str = "the model has no label"
    ) -> tuple[str, ...]:
        return tuple(spelt(name, (*where, index), known, otherwise) for index, name in enumerate(names))

    merge: dict[str, tuple[str, ...]] = {}
    rest = [name for name, members in camera.merge.items() if ANY_LABEL in members]
    for name, members in camera.merge.items():
        taken = {member for earlier in merge.values() for member in earlier}
        free = [label for label in labels if label not in taken]
        merge[name] = all_spelt(members, ("merge", name), [*free, ANY_LABEL] if name in rest else free)
    taken = {member for members in merge.values() for member in members}
    given = [*merge, *(label for label in labels if label not in taken and not rest)]

    objects = camera.objects and all_spelt(camera.objects, ("objects",), given)
    kept, not_kept = (
        (objects, "the camera's objects leave out") if objects else (given, "the model has no label")
    )
    update: dict[str, object] = {"merge": merge, "objects": objects}
    update["classify"] = {
        spelt(label, ("classify", label), kept, not_kept): model for label, model in camera.classify.items()
    }
    update["threshold"] = {
        spelt(
            label, ("threshold", label), ["default", *given, *zone_labels], "the model has no label"
        ): threshold
        for label, threshold in camera.threshold.items()
    }
    for key, shapes in (("zones", camera.zones), ("lines", camera.lines)):
        update[key] = {
            name: shape.model_copy(
                update={"objects": all_spelt(shape.objects, (key, name, "objects"), kept, not_kept)}
                if shape.objects
                else {}
            )
            for name, shape in shapes.items()
        }
    return camera.model_copy(update=update), mistakes


def _hint(label: str, known: Sequence[str]) -> str:
    if "," in label and all(part.strip() in known for part in label.split(",")):
        return f"; a list needs brackets: [{label}]"
    if not [name for name in known if name != "default"]:
        return "; it has no labels at all, so give it `labels:`, or name classes by number"
    more = ", ..." if len(known) > _SHOWN else ""
    return suggestion(label, known) or f"; there are {', '.join(known[:_SHOWN])}{more}"
