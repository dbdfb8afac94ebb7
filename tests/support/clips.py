"""Clips that FFmpeg makes from the shared test data."""

import subprocess

from tests.support import needs

PASSING_S = (13.5, 14.5)  # Between the keyframes at 12 s and 16 s.
WALKING_FROM_S = 20


def field_case(folder, name):
    """One of the clips of the shared make_clips.sh, such as `clock`."""
    needs.program("ffmpeg")
    subprocess.run(["bash", needs.shared("tools/make_clips.sh"), folder, name], check=True)
    return folder / f"{name}.mp4"


def walker_in_the_wind(folder, height, crossing_s):
    """The trees in the wind, which a cut-out person of that many pixels crosses from `WALKING_FROM_S`."""
    path, people = folder / "walker.mp4", needs.shared("data/clips/one-by-one-person-detection.mp4")
    graph = (
        "[1]trim=end_frame=1,crop=170:385:378:0,format=yuva444p,lumakey=threshold=1:tolerance=0.78,"
        f"scale=-2:{height}[walker];"
        f"[0][walker]overlay=x='(t-{WALKING_FROM_S})/{crossing_s}*(W+w)-w':y=H/2-h/3"
    )
    command = [needs.program("ffmpeg"), "-v", "error", "-y", "-i", needs.shared("data/scenes/wind.mp4")]
    command += ["-ss", 29, "-t", 1, "-i", people, "-filter_complex", graph, "-preset", "veryfast"]
    command += ["-t", WALKING_FROM_S + crossing_s + 4, path]
    subprocess.run(list(map(str, command)), check=True, stdin=subprocess.DEVNULL)
    return path


# When the passes of 1 s begin, in each clip of the shared data's `passes`.
PASSES_S = dict.fromkeys(["h264-cbr", "h264-vbr"], (12.5, 26.5, 40.5, 54.5))
PASSES_S |= dict.fromkeys(["h265-cbr", "h264-night"], (8.5, 12.5, 16.5, 20.5))


def inferred_passes(name, steps):
    """The starts of the passes in which a replay inferred a frame."""
    inferred_s = [step.position_s for step in steps if step.report]
    return {start_s for start_s in PASSES_S[name] if any(0.1 < at - start_s < 1 for at in inferred_s)}


def passer_by(folder):
    """24 s of an empty room with sensor noise, in which a person walks during `PASSING_S`.

    It is H.264 at a variable bit rate with a keyframe every 4 s, so no keyframe shows the person.
    """
    path, (first_s, last_s) = folder / "passer-by.mp4", PASSING_S
    people = needs.shared("data/clips/one-by-one-person-detection.mp4")
    graph = (
        "[0]trim=end_frame=1,loop=239:1,setpts=N/10/TB[room];"
        f"[1]setpts=PTS-STARTPTS+{first_s}/TB[walk];"
        "[room][walk]overlay=eof_action=pass,noise=alls=3:allf=t"
    )
    command = [needs.program("ffmpeg"), "-v", "error", "-y", "-t", 1, "-i", people]
    command += ["-ss", 76, "-t", last_s - first_s, "-i", people, "-filter_complex", graph, "-r", 10]
    command += ["-c:v", "libx264", "-preset", "veryfast", "-crf", 23, "-bf", 0, "-g", 40, "-sc_threshold", 0]
    subprocess.run([*map(str, command), path], check=True, stdin=subprocess.DEVNULL)
    return path
