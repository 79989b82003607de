"""The status as a Prometheus text file. It holds numbers only, never a word or a file name."""

import time
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from glove_stream.machine.durable import replacing, shared_mode
from glove_stream.service.status import Status


def write_metrics(path: Path, status: Status) -> None:
    disk, cycle = status.disk, status.last_cycle
    gauges = {
        "running": (status.running, "1 while the daemon runs"),
        "report_timestamp_seconds": (status.updated or time.time(), "When this was written"),
        "staleness_seconds": (status.stale_seconds, "How long the oldest unpublished text waits"),
        "pending_files": (status.pending_files, "Files that wait to be read"),
        "rejected_files": (len(status.rejected), "Files that are set aside"),
        "skipped_records": (status.skipped_records, "Bad records in the counted files"),
        "cycle_failing": (status.error is not None, "1 if the last cycle failed"),
        "release_held": (status.held is not None, "1 if latest is held back"),
        "expiry_waiting": (status.expiry_waiting is not None, "1 if expiry awaits confirmation"),
        "retired_rows": (status.retired_rows, "Rows whose word has no text left"),
        "version": (status.version or 0, "The version that latest names"),
        "tokens": (status.tokens, "Tokens counted"),
        "vocabulary_words": (status.vocabulary, "Words with vectors in latest"),
        "documents": (status.documents or 0, "Documents that search can find in latest"),
        "nonzeros": (status.nonzeros, "Unordered pairs in the store"),
        "store_bytes": (disk.store_bytes, "Size of the store"),
        "snapshots_bytes": (disk.snapshots_bytes, "Size of the kept snapshots"),
        "written_bytes_per_day": (disk.written_bytes_per_day, "Written in the last 24 hours"),
        "free_bytes": (disk.free_bytes or 0, "Least free space under state and snapshots"),
        "last_cycle_seconds": (sum(cycle.seconds.values()) if cycle else 0, "Length of it"),
    }
    for name, judged, key, meaning in (
        (
            "label_accuracy_ratio",
            status.labels,
            "accuracy",
            "Recent labels that were guessed right",
        ),
        ("pairs_top10_ratio", status.pairs, "in_top_10", "Recent answers that were in the top ten"),
    ):
        if judged and judged[key] is not None:
            gauges[name] = judged[key] / 100, meaning
    registry = CollectorRegistry()
    for name, (value, meaning) in gauges.items():
        Gauge(f"glove_stream_{name}", meaning, registry=registry).set(value)
    meaning = "The stages of the last cycle, which add up to it"
    stages = Gauge("glove_stream_last_cycle_stage_seconds", meaning, ["stage"], registry=registry)
    for stage, seconds in cycle.seconds.items() if cycle else ():
        stages.labels(stage).set(seconds)
    with replacing(path, sync=False, mode=shared_mode(path.parent)) as file:
        file.write(generate_latest(registry))
