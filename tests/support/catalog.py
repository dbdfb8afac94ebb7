"""The catalog's models, from the shared test data in place of the network."""

import csv
import hashlib
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

from edged.model import catalog
from tests.support import needs

INT8 = "yolox-nano-int8"
WIDE = (416, 256)

_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "edged-made"
_MAKERS = ("edged/optimize/**/*.py", "edged/model/making.py", "edged/model/ranges/*")


def source_of(pinned):
    """The row of sources.tsv for a pinned file, or None if the shared data lacks it."""
    with needs.shared("data/sources.tsv").open() as table:
        rows = csv.DictReader(table, delimiter="\t")
        return {f"{row['repository']}/raw/{row['commit']}/{row['path']}": row for row in rows}.get(
            pinned.path
        )


def shared_file(pinned):
    return needs.shared(f"data/{source_of(pinned)['file']}")


def as_downloaded(name, folder):
    """Puts the files of an entry where `pull` looks first, so that it downloads nothing."""
    entry = catalog.CATALOG[name]
    (folder / name).mkdir()
    model = "published.tflite" if entry.is_made else f"{name}.tflite"
    for file, pinned in ((model, entry.model), ("labels.txt", entry.labels)):
        if pinned:
            shutil.copyfile(shared_file(pinned), folder / name / file)


@cache
def yolox_int8(size=WIDE):
    """The file that `edged models pull yolox-nano-int8 --size` makes, with its labels inside.

    It is kept in ~/.cache/edged-made until the code or the ranges that make it change.
    """
    makers = sorted(path for pattern in _MAKERS for path in needs.ROOT.glob(pattern))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in makers)).hexdigest()[:16]
    kept = _CACHE / digest / f"{size[0]}x{size[1]}" / f"{INT8}.tflite"
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            as_downloaded(INT8, Path(folder))
            catalog.pull(INT8, Path(folder), size=size).model.replace(kept)
    return kept
