import configparser
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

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


def test_the_cause_of_a_failed_start_is_logged_as_an_error(site):
    site.config.write_text("[training]\ndim = 0\n")
    with open(site.log, "w") as journal:
        status = os.fstat(journal.fileno())
        variables = os.environ | {"JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino}"}
        assert subprocess.run(site.command("run"), stderr=journal, env=variables).returncode == 1
    assert site.log.read_text().startswith("<3>") and "training.dim" in site.log.read_text()


def test_the_unit_reloads_by_signal_and_hides_no_folder_behind_one_in_memory():
    unit = configparser.ConfigParser(strict=False)
    unit.read(DEPLOY / "glove-stream.service")
    service = unit["Service"]
    assert "-HUP" in service["ExecReload"] and service["ProtectHome"] == "read-only"
    assert "PrivateTmp" not in service and "TemporaryFileSystem" not in service
    assert service["ProtectSystem"] == "strict" and "/dev/shm" in service["ReadOnlyPaths"]


SLOW_TO_SAVE = """
import os, signal, time
from glove_stream.service import signals
signals._STEP_SECONDS, signals._SAVING_SECONDS = 0.2, {allowed}
stop = signals.Signals()
os.kill(os.getpid(), signal.SIGTERM)
try:
    stop.wake.wait()
    stop.check_stop()
except BaseException:
    time.sleep(1.5)
    print("saved")
"""


@pytest.mark.parametrize("allowed", [0, 60])
def test_a_stop_waits_for_the_model_to_be_saved_or_says_that_it_was_not(allowed):
    program = SLOW_TO_SAVE.format(allowed=allowed)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0 and ("saved" in done.stdout) == bool(allowed)
    assert ("before the model was saved" in done.stderr) != bool(allowed)


def test_an_alert_compares_each_host_with_its_own_past():
    assert "[1d]) unless glove_stream_running" in (DEPLOY / "alerts.yml").read_text()
