import os
import re
from pathlib import Path
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from glove_stream.machine import stopwatch
from glove_stream.machine.workers import cpu_quota
from glove_stream.pipeline.cycle import Pipeline
from glove_stream.pipeline.summary import CycleSummary
from glove_stream.storage.database import Database
from tests.support import topical_text


def test_status_works_before_anything_has_run(site):
    site.write("a.txt", "some text")
    status = site.json("status")
    assert (status["running"], status["version"], status["pending_files"]) == (False, None, 1)
    assert not site.state.exists()


def test_check_names_staleness_rejects_and_low_space(trained):
    assert trained.status().problems == []
    trained.write("a.pdf", "%PDF-1.4")
    trained.once().write("waiting.txt", "some text")
    trained.configure(health={"stale_seconds": 0, "min_free_mb": 10**9})
    message = trained.run("status", "--check", expect=1).stderr
    assert all(cause in message for cause in ("stale", "1 rejected", "health.min_free_mb"))
    assert trained.status().pending_files == 1


def test_the_metrics_parse_and_hold_every_name_that_an_alert_uses(trained):
    trained.write('evil"}\n.pdf', "%PDF-1.4")
    text = (trained.once().state / "metrics.prom").read_text()
    values = {m.name: m.samples[0].value for m in text_string_to_metric_families(text)}
    assert (values["glove_stream_rejected_files"], values["glove_stream_tokens"]) == (1, 3600)
    rules = (Path(__file__).parents[2] / "deploy" / "alerts.yml").read_text()
    used = set(re.findall(r"glove_stream_\w+", rules))
    assert used and used <= values.keys()


def test_the_stages_add_up_to_the_cycle_wherever_they_are_shown(site, monkeypatch):
    """By a clock that ticks at each transaction and each sync, in or between the stages."""
    ticks = [0]

    def ticking(real):
        return lambda *given: ticks.append(len(ticks)) or real(*given)

    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(perf_counter=lambda: len(ticks)))
    for owner, name in ((os, "fsync"), (Database, "reading"), (Database, "writing")):
        monkeypatch.setattr(owner, name, ticking(getattr(owner, name)))
    site.configure(search={"searchable": True})
    site.write("a.txt", topical_text(0))
    ends, describe = [], CycleSummary.describe
    monkeypatch.setattr(CycleSummary, "describe", lambda s: ends.append(len(ticks)) or describe(s))
    starts, begin = [], Pipeline.__init__
    monkeypatch.setattr(
        Pipeline, "__init__", lambda *a, **k: starts.append(len(ticks)) or begin(*a, **k)
    )
    stages = site.once().status().last_cycle.seconds
    assert sum(stages.values()) == ends[0] - starts[0]
    assert {"load", "ingest", "train", "text_vectors", "index", "publish"} <= stages.keys()
    in_manifest = site.snapshot().manifest["training"]["seconds"]
    assert in_manifest | {"publish": stages["publish"]} == stages
    families = text_string_to_metric_families((site.state / "metrics.prom").read_text())
    samples = {family.name.removeprefix("glove_stream_"): family.samples for family in families}
    assert {s.labels["stage"]: s.value for s in samples["last_cycle_stage_seconds"]} == stages
    assert samples["last_cycle_seconds"][0].value == sum(stages.values())
    assert f"total={sum(stages.values()):.2f}s load=" in site.run("status").stdout


def test_the_tightest_cpu_quota_above_a_group_counts(tmp_path):
    (tmp_path / "slice" / "unit").mkdir(parents=True)
    (tmp_path / "slice" / "unit" / "cpu.max").write_text("max 100000\n")
    assert cpu_quota(tmp_path, Path("slice/unit")) is None
    (tmp_path / "slice" / "cpu.max").write_text("150000 100000\n")
    assert cpu_quota(tmp_path, Path("slice/unit")) == 2
