from flask import Flask

app = Flask("bench")


def application(send):
    @app.get("/<int:number>")
    def enqueue(number):
        send(number)
        return "queued"

    return app
