"""Whether each alert that reached the disk reached its service, and once."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePath


def alert_faults(
    stored: Mapping[str, str | None], accepted: Sequence[dict], excused: Collection[str], repeats: int
) -> Iterator[str]:
    """`stored` has each alert's picture by its id. The service knows an alert only by that file's name.

    One that lost its picture to the disk arrives with none. `repeats` is how many may come twice.
    """
    names = Counter(
        alert["attachments"][0]["filename"] if alert["attachments"] else None for alert in accepted
    )
    bare = names.pop(None, 0)
    owed = {key: picture and PurePath(picture).name for key, picture in stored.items() if key not in excused}
    if len(missing := [key for key, name in owed.items() if name not in names]) > bare:
        yield f"the alerts {missing} never arrived with their pictures, and only {bare} came with none"
    if names.total() - len(names) > repeats:
        yield f"these alerts arrived twice: {[name for name, count in names.items() if count > 1]}"
