import json

from flask import Flask

from relay_flask import Relay


def test_jobs_outlive_a_stop_and_start_under_flask(tmp_path, monkeypatch):
    monkeypatch.delenv("RELAY_URL", raising=False)
    app = Flask("shop")
    relay = Relay(app, data_dir=tmp_path)
    relay.task(name="nothing")(lambda: None)

    def flask_relay(line, status=0):
        result = app.test_cli_runner().invoke(args=["relay", *line.split()])
        assert result.exit_code == status, result.output
        return result.output

    try:
        assert "is not running" in flask_relay("server status", 1)
        assert "server start" in flask_relay("stats", 1)
        flask_relay("server start")
        pid = json.loads(flask_relay("server status --json"))["pid"]
        assert f"process {pid}" in flask_relay("server start")
        job_id = flask_relay("enqueue nothing").strip()
        assert "Stopped" in flask_relay("server stop")
        assert "is not running" in flask_relay("server stop")
        flask_relay("server start")
        assert job_id in flask_relay("ls default pending")
    finally:
        relay.engine.embedded.stop()


def test_check_does_not_start_the_server_in_debug_mode(tmp_path, monkeypatch):
    monkeypatch.delenv("RELAY_URL", raising=False)
    app = Flask("app")
    relay = Relay(app, data_dir=tmp_path, debug=True)
    said = app.test_cli_runner().invoke(args=["relay", "check"]).output
    assert not relay.engine.embedded.stop()
    assert "not running" in said and "RELAY_NAME" not in said
