import os
import random
import shutil
import signal
import socket
import subprocess
import time

import pytest

from tests.harness import trials
from tests.harness.site import wait_until
from tests.support import random_lines, slow_counts, topical_text


def wait_for_word(site, word):
    wait_until(lambda: site.published_tokens() and word in site.snapshot(), 60)


def test_the_daemon_takes_up_old_and_new_files_and_then_goes_quiet(trained):
    trained.write("while-down.txt", "cat kitten")
    with trained.daemon() as daemon:
        wait_for_word(trained, "kitten")
        trained.write("deep/er/new.txt", "dog puppy")
        wait_for_word(trained, "puppy")
        assert "already running" in trained.run("run", expect=1).stderr
        assert "already running" in trained.run("restore", trained.folder, expect=1).stderr
        trained.wait_until_quiet()
        status = trained.json("status", "--check")
        assert (status["running"], status["files"], status["pending_files"]) == (True, 3, 0)
        assert status["last_cycle"]["seconds"].keys() >= {"ingest", "train", "publish"}
        metrics = (trained.state / "metrics.prom").read_text()
        assert "glove_stream_tokens 3604.0" in metrics and "glove_stream_running 1.0" in metrics
        daemon.send_signal(signal.SIGINT)
        assert daemon.wait(30) == 0
    assert trained.snapshot().version == 3 == trained.log.read_text().count("cycle (") + 1
    assert "not running" in trained.run("status", "--check", expect=1).stderr
    assert trained.once().snapshot().version == 3  # the checkpoint was up to date


def test_idle_time_runs_the_pending_epochs_and_publishes_once_more(site):
    site.configure(training={"epochs": 8})
    site.write("a.txt", "\n".join(random_lines(random.Random(0), 3000, 3000)))
    with site.once().daemon():
        site.write("b.txt", "\n".join(random_lines(random.Random(1), 1500, 3000)))
        wait_until(lambda: (site.snapshots / "v00000003").exists())
        site.wait_until_quiet()
    kinds = [site.snapshot(version).manifest["training"]["kind"] for version in (1, 2, 3)]
    assert kinds == ["from nothing", "update", "catch-up"] and site.snapshot().version == 3


def test_a_burst_settles_into_one_cycle(trained):
    trained.configure(input={"settle_seconds": 2})
    with trained.daemon():
        for number in range(20):
            trained.append(f"{number}.txt", "cat unfin")
        for number in range(20):
            trained.append(f"{number}.txt", f"ished{number}")
        wait_for_word(trained, "unfinished19")
    assert trained.snapshot().version == 2 and "unfin" not in trained.snapshot()


def test_scans_make_up_for_lost_events_and_a_new_input_folder(trained, tmp_path):
    trained.configure(input={"scan_seconds": 0.2})
    (outside := tmp_path / "outside.txt").write_text("cat kitten\n")
    (trained.input / "link.txt").symlink_to(outside)
    with trained.daemon():
        wait_for_word(trained, "kitten")
        outside.write_text("cat kitten\ndog puppy\n")  # no event reaches the input folder
        wait_for_word(trained, "puppy")
        for word, remove in (("calf", shutil.rmtree), ("foal", lambda p: p.rename(p.parent / "x"))):
            remove(trained.input)
            trained.input.mkdir()
            trained.write("new.txt", f"the {word}")
            wait_for_word(trained, word)


def test_commands_reach_a_running_daemon(trained, tmp_path):
    before = trained.counts()
    with trained.daemon():
        path = trained.write("oops.txt", "cat stranger")
        wait_for_word(trained, "stranger")
        trained.run("backup", tmp_path / "backup")
        assert "has not been counted" in trained.run("forget", "nothing.txt", expect=1).stderr
        assert "2 tokens" in trained.run("forget", path).stdout
        trained.run("compact")
        assert trained.counts() == before
        trained.configure(training={"dim": 6})
        assert "a new space" in trained.run("retrain").stdout
        trained.run("rollback", 1)
        trained.write("more.txt", "dog puppy")
        wait_until(lambda: trained.report()["words_seen"] == 35)
        assert trained.snapshot().version == 1
        trained.run("resume")
        assert trained.snapshot()["puppy"].shape == (6,)
        trained.run("verify")
    trained.run("restore", tmp_path / "backup", expect=1)  # its model has the old dim
    assert trained.counts() == before  # with no puppy yet, and the stranger still forgotten


def test_sigterm_in_the_middle_of_training_ends_it_and_loses_nothing(site):
    lines = random_lines(random.Random(0), 2000)
    site.write("a.txt", "\n".join(lines))
    site.configure(training={"epochs": 1_000_000})
    with site.daemon() as daemon:
        wait_until(lambda: site.status().tokens)
        time.sleep(0.5)
    assert daemon.returncode == 0 and "stopped" in site.log.read_text()
    site.configure(training={"epochs": 1})
    assert site.once().snapshot().version == 1 and site.counts() == slow_counts(lines)


def test_a_diverged_daemon_goes_on_counting(trained):
    trained.poison_model()
    with trained.daemon():
        for number in (1, 2):
            trained.write(f"{number}.txt", topical_text(number))
            wait_until(lambda n=number: trained.log.read_text().count("training diverged") == n)
        status = trained.status()
    assert (status.files, status.version) == (3, 1) and "diverged" in status.error


def test_systemd_hears_readiness_status_and_pings_that_stop_when_work_is_stuck(trained):
    address = f"glove-stream-test-{os.getpid()}"
    environment = {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "400000"}
    trained.log.touch()
    log = trained.log.stat()
    environment["JOURNAL_STREAM"] = f"{log.st_dev}:{log.st_ino}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{address}")
        systemd.settimeout(60)

        def wait_for(start):
            while not systemd.recv(4096).decode().startswith(start):
                pass

        with trained.daemon(env=os.environ | environment) as daemon:
            for notice in ("READY=1", "WATCHDOG=1", "WATCHDOG=1"):
                wait_for(notice)
            stuck = trained.snapshots / "history.jsonl"
            stuck.unlink()
            os.mkfifo(stuck)  # the next publish blocks on opening it
            trained.write("more.txt", "cat kitten")
            wait_for("STATUS=")
            wait_for_word(trained, "kitten")
            systemd.settimeout(1.5)
            with pytest.raises(TimeoutError):
                for _ in range(50):
                    wait_for("WATCHDOG=1")
            assert daemon.poll() is None
    assert daemon.returncode == 0  # even stuck, it obeys SIGTERM
    assert trained.log.read_text().startswith("<6>watching")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can own files for another account")
def test_root_does_not_leave_files_that_the_service_could_not_change(trained):
    subprocess.run(["chown", "-R", "65534", trained.state], check=True)
    assert "sudo -u" in trained.run("compact", expect=1).stderr


def test_kills_at_random_moments_lose_nothing(tmp_path):
    trials.kill_repeatedly(tmp_path, kills=8, seed=0)


def test_writes_that_fail_for_lack_of_space_lose_nothing(tmp_path):
    assert trials.fill_disk_repeatedly(tmp_path, tmp_path, 3, seed=0, is_small_disk=False)


def test_sighup_reloads_what_can_change_and_names_the_rest(site):
    site.configure(counts={"min_count": 2})
    site.write("a.txt", topical_text(0) + "cat kitten")
    with site.once().daemon() as daemon:
        site.config.write_text("not = [toml")
        for number in (signal.SIGUSR1, signal.SIGHUP):
            daemon.send_signal(number)
        wait_until(lambda: "not reloaded" in site.log.read_text())
        site.configure(counts={"min_count": 1, "window": 3})
        assert "counts.window is 3" in site.status().problems[0]
        daemon.send_signal(signal.SIGHUP)
        wait_for_word(site, "kitten")
    assert "counts.window cannot change" in site.log.read_text()
    site.run("run", expect=1)
    assert "counts.window is 3" in site.status().error


def test_a_linked_input_folder_is_watched_and_a_deep_one_is_scanned(trained):
    trained.configure(input={"scan_seconds": 1000})
    trained.input.symlink_to(trained.input.rename(trained.folder / "real"))
    with trained.daemon():
        wait_until(lambda: trained.report()["activity"] == "idle")
        trained.write("new.txt", "cat kitten")
        wait_for_word(trained, "kitten")
    deep = "d/" * 1100
    subprocess.run(f"mkdir -p {deep} && echo dog puppy > {deep}a", shell=True, cwd=trained.input)
    try:
        with trained.daemon():
            wait_for_word(trained, "puppy")
    finally:
        subprocess.run(["rm", "-r", trained.input / "d"])  # too deep for shutil
