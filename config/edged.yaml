# After an edit, `edged check` finds mistakes. docs/configuration.md lists every key.

mqtt:
  host: localhost
  # username: edged
  # password_file: mqtt-password       # a relative path starts at this file's folder
  # home_assistant: true

models:
  detector:
    path: models/detector.tflite       # `edged models pull` downloads one, and prints its path

cameras:
  door:
    source: rtsp://camera.local/stream # or http://..., /dev/video0, picamera, a video file
    # username: admin
    # password: 'in single quotes'
    fps: 5                             # the model runs at most this many times a second
    threshold: 0.5                     # the lowest score that counts, from 0 to 1
    # objects: [person, car]           # the labels to keep; all by default
    # zones:                           # x and y run from 0 to 1, from the top left
    #   porch:
    #     points: [[0.1, 0.5], [0.6, 0.5], [0.6, 1], [0.1, 1]]
    # lines:
    #   gate:
    #     points: [[0.7, 0], [0.7, 1]]

# http: true                           # a live page; `edged page` prints its link
