def test_a_search_through_large_jobs_is_cut_short_and_can_go_on(app):
    app.echo.delay_many([("x" * 900_000,)] * 20)
    wanted = app.fail.delay()
    first = app.relay.inspector.ls("default", "pending", task="fail")
    assert (first.jobs, first.cut_short) == ([], True)
    rest = app.relay.inspector.ls("default", "pending", task="fail", cursor=first.cursor)
    assert ([job.id for job in rest.jobs], rest.cursor) == ([wanted.id], None)
