# Every target of a namespace reports the whole fleet, so rules take the max over instances and
# never the sum. They expect one Prometheus job for each namespace.
groups:
  - name: relay
    rules:
      - alert: RelayRedisDown
        expr: max by (job) (relay_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "relay cannot read Redis."

      - alert: RelayNoWorkers
        expr: max by (job) (relay_workers) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker is running."

      - alert: RelayQueueBehind
        expr: >
          max by (job, queue) (relay_queue_oldest_pending_seconds) > 300
          unless max by (job, queue) (relay_queue_paused) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Jobs in {{ $labels.queue }} wait for more than five minutes."

      - alert: RelayTaskFailing
        expr: >
          max by (job, queue, task) (
            rate(relay_tasks_failed_total[10m]) / rate(relay_tasks_processed_total[10m]) > 0.1
            and increase(relay_tasks_failed_total[10m]) >= 5
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.task }} fail."

      # increase() misses a task whose first job ever is archived; the second half catches that.
      - alert: RelayJobsArchived
        expr: >
          max by (job, queue, task) (
            increase(relay_tasks_archived_total[15m]) > 0
            or (relay_tasks_archived_total > 0 unless relay_tasks_archived_total offset 15m)
            and on (job, instance) (relay_up offset 15m == 1)
          )
        labels: {severity: warning}
        annotations:
          summary: "Jobs of {{ $labels.task }} were archived, and will not run again by themselves."

      - alert: RelayTaskCrashing
        expr: max by (job, queue, task) (increase(relay_tasks_crashed_total[15m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Processes die while they run {{ $labels.task }}."

      - alert: RelayScheduleLate
        expr: time() - max by (job, schedule) (relay_schedule_next_run_timestamp_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "The schedule {{ $labels.schedule }} is more than five minutes late."
