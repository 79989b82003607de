# Prometheus rules for the metrics file. "glove-stream status" explains any alert.
groups:
  - name: glove-stream
    rules:
      - alert: GloveStreamDown
        expr: absent(glove_stream_running) or glove_stream_running == 0 or time() - glove_stream_report_timestamp_seconds > 600
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The daemon is stopped or silent"}
      - alert: GloveStreamVanished
        expr: last_over_time(glove_stream_running[1d]) unless glove_stream_running
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "A host that reported within the last day no longer does"}
      - alert: GloveStreamStale
        expr: glove_stream_staleness_seconds > 3600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Text has waited over an hour for a snapshot"}
      - alert: GloveStreamFailing
        expr: glove_stream_cycle_failing == 1
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "Cycles keep failing"}
      - alert: GloveStreamBacklog
        expr: min_over_time(glove_stream_pending_files[1h]) > 1000
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Files arrive faster than they are read"}
      - alert: GloveStreamRejectedFiles
        expr: glove_stream_rejected_files > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Files are set aside and not counted"}
      - alert: GloveStreamReleaseHeld
        expr: glove_stream_release_held == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "A rollback or an evaluation limit holds latest back"}
      - alert: GloveStreamExpiryWaiting
        expr: glove_stream_expiry_waiting == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Old text stays until its expiry is confirmed"}
      - alert: GloveStreamLowDisk
        expr: glove_stream_free_bytes < 1e9 or glove_stream_free_bytes < glove_stream_store_bytes
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Too little disk is free to publish or to compact"}
