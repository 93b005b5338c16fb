"""`python -m tests.docs PAGE` runs that page's samples, and writes to the current folder."""

import sys

from relay.testing import Sandbox
from tests.docs import django_preludes, flask_preludes, plain_preludes
from tests.docs.manual import PAGES
from tests.docs.stage import Stage

page = sys.argv[1]
preludes = vars(plain_preludes) | vars(flask_preludes) | vars(django_preludes)
with Sandbox() as jobs:
    stage = Stage(PAGES[page], jobs)
    preludes.get(f"page_{page.lower().replace('-', '_')}", plain_preludes.plain_app)(stage)
    stage.play_rest()
    jobs.drain()
