"""The trial that this process is part of, as the harness describes it in the environment."""

import json
import os

from ..tally import Tally
from ..workload import Workload

_trial = json.loads(os.environ["BENCH_TRIAL"])

system = _trial["system"]
url = _trial["url"]
workload = Workload(**_trial["workload"])
tally = Tally(_trial["tally"], _trial["jobs"])
