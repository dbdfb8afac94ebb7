# Example alert rules, for a scrape job named edged. See docs/http.md.
groups:
  - name: edged
    rules:
      - alert: EdgedDown
        expr: up{job="edged"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: EdgedCameraOffline
        expr: edged_camera_state{state="offline"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Camera {{ $labels.camera }} of {{ $labels.instance }} is offline; /healthz says why"

      - alert: EdgedModelNotRunning
        expr: edged_model_state{state=~"loading|failed"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Model {{ $labels.model }} of {{ $labels.instance }} is {{ $labels.state }}"

      - alert: EdgedEventsDropped
        expr: increase(edged_mqtt_dropped_events_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The outbox of {{ $labels.instance }} is full, and events are being lost"

      - alert: EdgedProblem
        expr: edged_problem == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem with {{ $labels.part }}; /healthz says what to do"

      - alert: EdgedRestarting
        expr: resets(edged_uptime_seconds[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted {{ $value }} times in an hour"

      - alert: EdgedCameraFlapping
        expr: increase(edged_camera_reconnects_total[1h]) > 10 and on (instance, camera) edged_camera_state{state="online"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Camera {{ $labels.camera }} of {{ $labels.instance }} keeps reconnecting"

      - alert: EdgedSlow
        expr: edged_camera_latency_seconds{percentile="95"} > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Results of {{ $labels.camera }} on {{ $labels.instance }} take over a second"

      - alert: EdgedTurningCallersAway
        expr: sum by (instance) (rate(edged_http_requests_total{code="429"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets more requests than it can answer"

      - alert: EdgedThrottled
        expr: edged_throttled == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is slowed by heat or low voltage"

      - alert: EdgedDiskFilling
        expr: edged_disk_free_bytes < 200 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left"
