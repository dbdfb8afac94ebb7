"""The clips of doors/teaching.json, taught and replayed through the commands that an owner would run."""

import json
import resource
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml
from PIL import Image

from edged.imaging.fit import to_rgb
from edged.offline.crossings import DirectionScore, LineCrossing, compare
from edged.sources.reader import read_video
from tests.support import needs, process

BASE = "data/models/mobilenet_v1_embedding_extractor.tflite"
DUSK = "format=gray,lut=y=val*0.4,format=yuv420p,noise=c0s=20:c0f=t"
EMPTY = ("scenes/wind.mp4", "homes/snow.mp4", "homes/hall-light.mp4")
THREE_LINES = {
    "across": [[0, 0.5], [1, 0.5]],
    "left": [[0.33, 0], [0.33, 1]],
    "right": [[0.67, 0], [0.67, 1]],
}


def lessons() -> dict:
    """What the owner of each clip would give, by the clip's name."""
    return json.loads(needs.shared("data/doors/teaching.json").read_text())["clips"]


class Door:
    """One clip, with a folder for what is made from it."""

    def __init__(self, name: str, folder: Path) -> None:
        self.lesson, self.folder = lessons()[name], folder
        source = needs.shared(f"data/{self.lesson['folder']}")
        self.truth = json.loads((source / "truth.json").read_text())["clips"][name]
        self.video, self.model = source / self.truth["file"], folder / "taught.tflite"

    def write_dataset(self) -> Path:
        """Saves the labelled frames in YOLO format, and gives the data.yaml."""
        for part in ("images", "labels"):
            (self.folder / part).mkdir(parents=True, exist_ok=True)
        wanted = {round(float(at) * self.truth["fps"]): each for at, each in self.lesson["centres"].items()}
        width, height = self.lesson["object_size"]
        for number, frame in zip(range(max(wanted) + 1), read_video(self.video), strict=False):
            if number in wanted:
                Image.fromarray(to_rgb(frame.picture)).save(
                    self.folder / f"images/{number:05}.jpg", quality=92
                )
                lines = (f"0 {x} {y} {width} {height}\n" for x, y in wanted[number])
                (self.folder / f"labels/{number:05}.txt").write_text("".join(lines))
        (file := self.folder / "data.yaml").write_text(
            f"train: images\nnames: {self.truth['settings']['objects']}\n"
        )
        return file

    def teach(self) -> dict:
        """Gives the report, with the CPU seconds and the peak MiB (PSS) of the command and its worker."""
        arguments = ["teach", self.write_dataset(), "-o", self.model, "--base", needs.shared(BASE), "--json"]
        before, peak = _children_cpu_s(), 0
        with psutil.Popen([sys.executable, "-m", "edged", *arguments], stdout=subprocess.PIPE) as command:
            while command.poll() is None:
                with suppress(psutil.Error):
                    family = (command, *command.children(recursive=True))
                    peak = max(peak, sum(each.memory_full_info().pss for each in family))
                time.sleep(0.1)
            return json.load(command.stdout) | {"cpu_s": _children_cpu_s() - before, "mib": peak >> 20}

    def at_dusk(self) -> Path:
        """The clip in gray, with 40% of the light and heavy noise."""
        options = ["-i", self.video, "-vf", DUSK, "-preset", "ultrafast", "-threads", "1", "-g", "30"]
        path = self.folder / "dusk.mp4"
        subprocess.run([needs.program("ffmpeg"), "-v", "error", "-y", *options, path], check=True)
        return path

    def score(self, video: Path) -> list[DirectionScore]:
        """Compares the crossings after the taught part with the true ones."""
        lines = self.truth["lines"]
        true = [
            LineCrossing(position_s, name, direction)
            for name, line in lines.items()
            for direction, times in line["crossings"].items()
            for position_s in times
        ]
        counted = self.crossings(video, {name: line["points"] for name, line in lines.items()})
        return compare(
            *([c for c in side if c.position_s > self.lesson["until_s"]] for side in (true, counted))
        )

    def crossings(self, video: Path, lines: dict) -> list[LineCrossing]:
        """What `edged replay` counts with the taught model."""
        camera = {"source": str(video), "fps": 10, "anchor": "center"}
        camera["lines"] = {name: {"points": points} for name, points in lines.items()}
        config = {"models": {"taught": {"path": str(self.model), "threads": 1}}, "cameras": {"door": camera}}
        (file := self.folder / "edged.yaml").write_text(yaml.safe_dump(config))
        done = process.edged("replay", "-c", file, "--json", video, check=True)
        payloads = (json.loads(line)["payload"] for line in done.stdout.splitlines())
        return [
            LineCrossing(each["position_s"], each["line"], each["direction"])
            for each in payloads
            if isinstance(each, dict) and each.get("type") == "crossed"
        ]


def _children_cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
