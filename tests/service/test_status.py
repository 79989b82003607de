import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from glove_stream.machine.workers import cpu_quota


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


def test_the_tightest_cpu_quota_above_a_group_counts(tmp_path):
    (tmp_path / "slice" / "unit").mkdir(parents=True)
    (tmp_path / "slice" / "unit" / "cpu.max").write_text("max 100000\n")
    assert cpu_quota(tmp_path, Path("slice/unit")) is None
    (tmp_path / "slice" / "cpu.max").write_text("150000 100000\n")
    assert cpu_quota(tmp_path, Path("slice/unit")) == 2
