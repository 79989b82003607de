import configparser
import os
import socket
from pathlib import Path

from glove_stream.service.systemd import Notifier

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_a_long_start_asks_for_time_and_a_dropped_readiness_is_sent_again(monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", f"@glove-stream-ready-{os.getpid()}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as systemd:
        systemd.bind(f"\0glove-stream-ready-{os.getpid()}")
        notifier, queued = Notifier(), 0
        notifier.ping()
        assert systemd.recv(99).startswith(b"EXTEND_TIMEOUT_USEC=")
        while notifier.send("STATUS=busy"):
            queued += 1
        notifier.announce_ready()
        assert {systemd.recv(99) for _ in range(queued)} == {b"STATUS=busy"}
        notifier.ping()
        assert systemd.recv(99) == b"READY=1"


def test_an_inherited_journal_variable_does_not_change_a_log_that_goes_elsewhere(trained):
    done = trained.run("export", "-", env=os.environ | {"JOURNAL_STREAM": "8:1234"})
    assert "exported" in done.stderr and not done.stderr.startswith("<")


def test_the_unit_reloads_by_signal_and_lets_a_home_folder_be_bound_in():
    unit = configparser.ConfigParser(strict=False)
    unit.read(DEPLOY / "glove-stream.service")
    assert "-HUP" in unit["Service"]["ExecReload"] and unit["Service"]["ProtectHome"] == "tmpfs"


def test_an_alert_compares_each_host_with_its_own_past():
    assert "[1d]) unless glove_stream_running" in (DEPLOY / "alerts.yml").read_text()
