# The routing tree. `rotorwatch routing` adds each route's receivers, by site and team, from a receivers file.
templates: [rotorwatch.tmpl]

route:
  receiver: pipeline
  # A group is one alarm, or one outage of a gateway.
  group_by: [alarm, severity, site, team, gateway, outage]
  group_wait: 5s
  group_interval: 30s
  # An alarm is sent once, and RotorwatchReminder repeats a page. This needs --data.retention=8760h.
  repeat_interval: 8760h
  routes:
    - receiver: nobody
      matchers: [alertname="RotorwatchQuiet"]
      group_by: [alertname]
    - receiver: watchdog
      matchers: [alertname="RotorwatchWatchdog"]
      repeat_interval: 1m
    - receiver: sensors
      matchers: [kind="silence"]
      group_wait: 2m # so that the gateway's other machines are included
    - receiver: sensors
      matchers: [kind="sensor"]
    - receiver: page
      matchers: [kind="machine", severity="critical"]
    - receiver: ticket
      matchers: [kind="machine"]
    - receiver: pipeline
      group_wait: 30s
      group_interval: 2m
      repeat_interval: 4h

inhibit_rules:
  # Without this, a reminder's resolution would send the page once more.
  - source_matchers: [alertname="RotorwatchQuiet"]
    target_matchers: [alertname="RotorwatchReminder"]
    equal: [alarm]
  - source_matchers: [alertname="RotorwatchQuiet", reason="maintenance"]
    target_matchers: [alertname="RotorwatchAlarm"]
    equal: [alarm]
  - source_matchers: [alertname=~"RotorwatchServiceDown|RotorwatchServiceUnready"]
    target_matchers: [alertname=~"RotorwatchStageStalled|RotorwatchLagging"]
    equal: [service]
  - source_matchers: [alertname=~"RotorwatchServiceDown|RotorwatchServiceUnready|RotorwatchStageStalled"]
    target_matchers: [alertname="RotorwatchBehind"]

receivers:
  - name: nobody
  - name: page
  - name: ticket
  - name: sensors
  - name: pipeline
  - name: watchdog
