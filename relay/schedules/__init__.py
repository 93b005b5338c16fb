"""Jobs on a timetable: `@relay.cron` and `relay.schedules`."""

from relay.schedules.registry import ScheduleInfo, Schedules

__all__ = ["ScheduleInfo", "Schedules"]
