from flask_sqlalchemy import SQLAlchemy

from relay_flask import Relay

db = SQLAlchemy()
relay = Relay()
