from glove_stream.machine.tracking import Forecast
from glove_stream.service.status import Status, describe_activity


def test_the_time_left_follows_the_pace_of_the_present_stage():
    forecast = Forecast()
    assert forecast.seconds_left("reading", 0.5, 100) is None
    assert forecast.seconds_left("reading", 0.5, 110) is None
    assert forecast.seconds_left("reading", 0.75, 120) == 20
    assert forecast.seconds_left("reading", 0.75, 125) == 15
    assert forecast.seconds_left("checkpointing", 0, 130) is None
    assert forecast.seconds_left("reading", 0.875, 160) == 20
    assert forecast.seconds_left("reading", 0.25, 170) is None
    assert forecast.seconds_left("reading", 0.5, 230) == 120


def test_the_status_says_the_share_done_and_the_time_left():
    status = Status(activity="counting", progress=0.25, seconds_left=600)
    assert describe_activity(status) == "counting, 25% done, about 10 min left"
