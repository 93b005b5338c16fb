from relay import Relay, current_job


def test_schedules_tick_when_the_test_kit_advances(relay_jobs):
    relay, ticks = Relay("shop", url="redis://127.0.0.1:1/0"), []

    @relay.cron("@hourly")
    def hourly():
        ticks.append(current_job.scheduled_for)

    relay.schedules.add("often", hourly.options(queue="other").s(), every="10m", missed="all")
    assert relay_jobs.drain() == 0
    relay_jobs.advance("1h")
    relay_jobs.assert_enqueued(hourly, queue="other", count=6)
    assert relay_jobs.drain("default") == 1
    assert ticks == [relay_jobs.now.replace(minute=0, second=0, microsecond=0)]
