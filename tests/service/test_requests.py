import os
import re
import signal
import subprocess
from contextlib import closing

import pytest

from glove_stream.errors import GloveStreamError
from glove_stream.pipeline.commands.messages import Compact, Forget, Rollback
from glove_stream.pipeline.steps import StepOptions
from glove_stream.service.lock import state_lock
from glove_stream.service.oneshot import open_writer
from glove_stream.service.requests import Answer, Mailbox, Request
from tests.harness.site import wait_until
from tests.support import ignore_progress, no_room_to_write


def test_a_request_dies_with_its_caller(trained):
    with trained.daemon() as daemon:
        wait_until((trained.state / "requests").exists)
        daemon.send_signal(signal.SIGSTOP)
        with subprocess.Popen(trained.command("forget", "first.txt")) as caller:
            wait_until(lambda: list(trained.state.glob("requests/*.request")))
            caller.kill()
        daemon.send_signal(signal.SIGCONT)
        wait_until(lambda: not os.listdir(trained.state / "requests"))
    assert trained.status().tokens == 3600


def test_commands_are_answered_and_progress_is_told_during_long_training(trained):
    trained.write("oops.txt", "cat stranger")
    trained.once().configure(training={"epochs": 1_000_000})
    (trained.state / "checkpoint").unlink()
    with open(trained.log, "w") as log:
        run = subprocess.Popen(trained.command("run", "--once"), stderr=log)
    try:
        wait_until(lambda: trained.report()["activity"] == "training")
        assert "latest is version 1" in trained.submit(Rollback(1))
        assert "resume" in trained.forget("oops.txt") and trained.status().tokens == 3600
        wait_until(lambda: re.search(r"training, \d+% done", trained.log.read_text()))
        assert trained.status().progress > 0
    finally:
        run.terminate()
    assert run.wait() == 0 and (trained.state / "checkpoint").exists()


def test_a_refused_command_leaves_the_pipeline_open(trained):
    with state_lock(trained.settings), open_writer(trained.settings, ignore_progress) as writer:
        pipeline, request = (
            writer.pipeline,
            Request(trained.settings, Forget([b"x"], [], [], False)),
        )
        writer.take_requests()
        request.post()
        assert not writer.step(StepOptions()) and writer.pipeline is pipeline
        with pytest.raises(GloveStreamError, match="has not been counted"), closing(request):
            request.collect()


def test_a_command_ends_although_the_daemon_has_no_room_for_its_answer(trained):
    with trained.daemon() as daemon:
        wait_until((trained.state / "requests").exists)
        with no_room_to_write(daemon.pid):
            assert "disk space" in trained.run("retrain", expect=1, timeout=60).stderr
        assert not os.listdir(trained.state / "requests")
        assert "retrained" in trained.run("retrain").stdout


def test_a_command_that_succeeded_is_not_asked_for_again_for_lack_of_room(trained):
    mailbox = Mailbox(trained.settings)
    assert not list(mailbox.waiting())
    with closing(Request(trained.settings, Compact())) as request:
        request.post()
        ((path, command),) = mailbox.waiting()
        with no_room_to_write():
            mailbox.answer(path, command, Answer(True, "in full"))
        request.post()
        assert not list(mailbox.waiting())
        assert "succeeded" in request.collect()
