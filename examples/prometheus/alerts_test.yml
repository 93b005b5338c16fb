# promtool test rules alerts_test.yml
rule_files:
  - alerts.yml

tests:
  - name: Redis is down only if no instance can read it
    interval: 1m
    input_series:
      - {series: 'relay_up{job="relay", instance="a"}', values: "0x20"}
      - {series: 'relay_up{job="relay", instance="b"}', values: "1x9 0x10"}
    alert_rule_test:
      - {alertname: RelayRedisDown, eval_time: 11m}
      - alertname: RelayRedisDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: relay, severity: critical}
            exp_annotations: {summary: "relay cannot read Redis."}

  - name: A deploy's gap is no missing fleet
    interval: 1m
    input_series:
      - {series: 'relay_workers{job="relay"}', values: "2 0 0 2 0x10"}
    alert_rule_test:
      - {alertname: RelayNoWorkers, eval_time: 2m}
      - alertname: RelayNoWorkers
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: relay, severity: critical}
            exp_annotations: {summary: "No worker is running."}

  - name: A paused queue is not behind
    interval: 1m
    input_series:
      - {series: 'relay_queue_oldest_pending_seconds{queue="mail"}', values: "0+60x20"}
      - {series: 'relay_queue_paused{queue="mail"}', values: "0x20"}
      - {series: 'relay_queue_oldest_pending_seconds{queue="held"}', values: "0+60x20"}
      - {series: 'relay_queue_paused{queue="held"}', values: "1x20"}
    alert_rule_test:
      - {alertname: RelayQueueBehind, eval_time: 8m}
      - alertname: RelayQueueBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {queue: mail, severity: warning}
            exp_annotations: {summary: "Jobs in mail wait for more than five minutes."}

  - name: Failures count when they are many and a large share
    interval: 1m
    input_series:
      - {series: 'relay_tasks_processed_total{task="flaky"}', values: "0+8x30"}
      - {series: 'relay_tasks_failed_total{task="flaky"}', values: "0+2x30"}
      - {series: 'relay_tasks_processed_total{task="busy"}', values: "0+1000x30"}
      - {series: 'relay_tasks_failed_total{task="busy"}', values: "0+2x30"}
      - {series: 'relay_tasks_processed_total{task="rare"}', values: "0x12 1x8 2x8"}
      - {series: 'relay_tasks_failed_total{task="rare"}', values: "0x12 1x8 2x8"}
    alert_rule_test:
      - alertname: RelayTaskFailing
        eval_time: 28m
        exp_alerts:
          - exp_labels: {task: flaky, severity: warning}
            exp_annotations: {summary: "25% of the runs of flaky fail."}

  - name: Newly archived jobs, also of a new task, but not old ones seen by a new instance
    interval: 1m
    input_series:
      - {series: 'relay_up{instance="a"}', values: "1x40"}
      - {series: 'relay_tasks_archived_total{instance="a", task="old"}', values: "7x40"}
      - {series: 'relay_tasks_archived_total{instance="a", task="again"}', values: "7x19 8x20"}
      - {series: 'relay_tasks_archived_total{instance="a", task="new"}', values: "_x20 1x20"}
      - {series: 'relay_up{instance="b"}', values: "_x20 1x20"}
      - {series: 'relay_tasks_archived_total{instance="b", task="old"}', values: "_x20 7x20"}
    alert_rule_test:
      - alertname: RelayJobsArchived
        eval_time: 22m
        exp_alerts:
          - exp_labels: {task: again, severity: warning}
            exp_annotations:
              summary: "Jobs of again were archived, and will not run again by themselves."
          - exp_labels: {task: new, severity: warning}
            exp_annotations:
              summary: "Jobs of new were archived, and will not run again by themselves."
      - {alertname: RelayJobsArchived, eval_time: 39m}

  - name: One crash is no alarm
    interval: 1m
    input_series:
      - {series: 'relay_tasks_crashed_total{task="resize"}', values: "0x15 1x5 5x5"}
    alert_rule_test:
      - {alertname: RelayTaskCrashing, eval_time: 20m}
      - alertname: RelayTaskCrashing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {task: resize, severity: warning}
            exp_annotations: {summary: "Processes die while they run resize."}

  - name: A schedule is late when its next tick stays in the past
    interval: 1m
    input_series:
      - {series: 'relay_schedule_next_run_timestamp_seconds{schedule="digest"}', values: "60x10"}
      - {series: 'relay_schedule_next_run_timestamp_seconds{schedule="tick"}', values: "60+60x10"}
    alert_rule_test:
      - {alertname: RelayScheduleLate, eval_time: 5m}
      - alertname: RelayScheduleLate
        eval_time: 7m
        exp_alerts:
          - exp_labels: {schedule: digest, severity: warning}
            exp_annotations: {summary: "The schedule digest is more than five minutes late."}
