"""Schedules. From this folder:

relay --app reports:relay worker
relay --app reports:relay schedules
"""

from relay import Relay, current_job

relay = Relay("reports")


@relay.cron("0 7 * * mon-fri", timezone="Europe/Berlin")
def morning_digest():
    print(f"The digest for {current_job.scheduled_for:%A}", flush=True)


@relay.task
def poll(region):
    print(f"Polling {region}, as due at {current_job.scheduled_for:%H:%M:%S}", flush=True)


# A poll that is late is of no use, and two at once would get in each other's way.
relay.schedules.add("poll-eu", poll.s("eu"), every="2s", missed="skip", overlap=False)
