# These rules name no job, so they work in any Prometheus that scrapes every service.
groups:
  # One group, because each rule reads series that earlier rules record in the same evaluation.
  - name: rotorwatch-alarms
    rules:
      # The open alarms, from any console replica. While none can be scraped, the last known alarms are retained.
      # A warning that escalates is retained too, so that its ticket resolves only when the alarm closes.
      - record: rotorwatch:alarm:since
        expr: |
          max by (alarm, machine, site, team, gateway, kind, severity) (rotorwatch_alarm_since_seconds)
            * on (alarm) group_left (condition, sensor, evidence, page) topk by (alarm) (1, rotorwatch_alarm_info)
          or on (alarm, severity)
            (rotorwatch:alarm:since{severity="warning"} and on (alarm) rotorwatch_alarm_since_seconds)
          or on (alarm, severity)
            (rotorwatch:alarm:since unless on () rotorwatch_ready{service="console"})

      - record: rotorwatch:alarm:quiet
        expr: |
          label_replace(group by (alarm) (rotorwatch_alarm_acknowledged), "reason", "acknowledged", "", "")
          or label_replace(
            group by (alarm) (rotorwatch:alarm:since and on (machine) rotorwatch_maintenance),
            "reason", "maintenance", "", ""
          )
          or (rotorwatch:alarm:quiet unless on () rotorwatch_ready{service="console"})

      # A failed gateway's sensors time out one by one, each after its own interval. So a silence keeps its outage,
      # or joins one that began on its gateway in the last two hours, or begins one. The value is the outage's start.
      - record: rotorwatch:silence:outage
        expr: |
          (rotorwatch:silence:outage and on (alarm, site, team, gateway) rotorwatch:alarm:since)
          or group by (alarm, site, team, gateway) (rotorwatch:alarm:since{kind="silence"})
            * on (site, team, gateway) group_left max by (site, team, gateway) (
              rotorwatch:silence:outage > time() - 2 * 3600 and on (alarm) rotorwatch:alarm:since
            )
          or floor(group by (alarm, site, team, gateway) (rotorwatch:alarm:since{kind="silence"}) * time())

      - record: rotorwatch:silence:since
        expr: |
          rotorwatch:alarm:since * on (alarm, site, team, gateway) group_left (outage)
            count_values without () ("outage", rotorwatch:silence:outage)

      # A series per hour that a critical alarm has been unacknowledged.
      # Alertmanager can flush a group between any two alerts that it receives, and notifies of whichever of the alarm
      # and its reminder resolves first. So after an acknowledgement, maintenance or closure, both keep firing until
      # RotorwatchQuiet, which inhibits the reminder, has been sent in an earlier evaluation.
      - record: rotorwatch:alarm:reminder
        expr: |
          (
            rotorwatch:alarm:since{kind="machine", severity="critical"}
              * on (alarm, site, team) group_left (hour) count_values by (alarm, site, team) ("hour", floor(
                (time() - min by (alarm, site, team) (ALERTS_FOR_STATE{alertname="RotorwatchAlarm", severity="critical"}))
                / 3600
              ) > 0)
            unless on (alarm) rotorwatch:alarm:quiet
          ) or on (alarm) (
            rotorwatch:alarm:reminder
            unless on (alarm) (rotorwatch:alarm:since unless on (alarm) rotorwatch:alarm:quiet)
            unless on (alarm) ALERTS{alertname="RotorwatchQuiet"}
          )

      - alert: RotorwatchAlarm
        expr: |
          rotorwatch:alarm:since{kind!="silence"} or on (alarm, severity) max without (hour) (rotorwatch:alarm:reminder)
        # An empty label is dropped. Values that can change while the alarm is open must not identify the alert.
        labels: &identity {condition: "", sensor: "", evidence: "", page: "", gateway: ""}
        annotations: &annotations
          summary: '{{ $labels.machine }}: {{ $labels.condition | reReplaceAll "_" " " }}, {{ $labels.severity }}'
          description: "Sensor {{ $labels.sensor }}. {{ $labels.evidence }}"
          condition: "{{ $labels.condition }}"
          since: &since '{{ $value | humanizeTimestamp | printf "%.16s UTC" }}'
          page_url: &page "{{ $labels.page }}"
          runbook_url: >-
            {{ $labels.page | reReplaceAll "/machine[?].*" "/runbooks/" }}{{ $labels.condition | urlquery | reReplaceAll "[+]" "%20" }}

      # Each hour a new reminder joins the page's group, which sends the page again. repeat_interval cannot do this:
      # Alertmanager expires a group's notification log after two inhibited repeats, and then never sends the resolution.
      - alert: RotorwatchReminder
        expr: rotorwatch:alarm:reminder
        labels: *identity
        annotations: *annotations

      # The source of Alertmanager's inhibitions, routed to no receiver. It must stay below the rules above, which read
      # its previous evaluation. It outlasts the alarm, as Prometheus resends a resolved reminder for 15 minutes.
      - alert: RotorwatchQuiet
        expr: |
          rotorwatch:alarm:quiet
          or last_over_time(rotorwatch:alarm:quiet{reason="acknowledged"}[5m])
          or label_replace(
            group by (alarm) (last_over_time(rotorwatch:alarm:reminder[5m])) unless on (alarm) rotorwatch:alarm:since,
            "reason", "closed", "", ""
          )

      # One alert per outage, annotated from the machine that timed out first.
      - alert: RotorwatchSilence
        expr: |
          bottomk by (site, team, gateway, outage) (1, rotorwatch:silence:since)
            * on (site, team, gateway, outage) group_left (machines) count_values without () (
              "machines", count by (site, team, gateway, outage) (rotorwatch:silence:since)
            )
        labels: {condition: "", sensor: "", evidence: "", page: "", alarm: "", machine: "", machines: ""}
        annotations:
          summary: >-
            {{ $labels.machine }}{{ if ne $labels.machines "1" }} and others, {{ $labels.machines }} machines in all{{ end }}:
            no data{{ with $labels.gateway }} through gateway {{ . }}{{ end }}
          description: "{{ $labels.evidence }}"
          since: *since
          page_url: *page
          runbook_url: '{{ $labels.page | reReplaceAll "/machine[?].*" "/runbooks/silence" }}'

  - name: rotorwatch-pipeline
    rules:
      - alert: RotorwatchWatchdog
        expr: vector(1)
        annotations:
          summary: Alerting works
          description: This always fires. When it stops arriving, no notification can be delivered.
          runbook: docs/on-call.md#rotorwatchwatchdog

      # The embedded runtime is one process that reports as both ingest and console, and has no other services.
      - alert: RotorwatchServiceDown
        expr: |
          (
            absent(rotorwatch_ready{service="ingest"}) or absent(rotorwatch_ready{service="features"})
            or absent(rotorwatch_ready{service="encoder"}) or absent(rotorwatch_ready{service="shift"})
            or absent(rotorwatch_ready{service="voting"}) or absent(rotorwatch_ready{service="console"})
          ) unless on () count without (service) (rotorwatch_ready) > 1
        for: 2m
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: "{{ $labels.service }} is down"
          description: No replica can be scraped, so new faults are not reported. The console's scrape also fails while Redis is down.
          runbook: docs/on-call.md#rotorwatchservicedown

      - alert: RotorwatchServiceUnready
        expr: max by (service) (rotorwatch_ready) == 0
        for: 2m
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: "{{ $labels.service }} is not ready"
          description: It is running, but no replica is ready. /readyz gives the reason.
          runbook: docs/on-call.md#rotorwatchserviceunready

      - alert: RotorwatchStageStalled
        expr: |
          max by (service) (rotorwatch_lag_messages) > 0
          unless sum by (service) (rate(rotorwatch_busy_seconds_total[2m])) > 0
        for: 10m
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: "{{ $labels.service }} has stalled"
          description: '{{ $value | printf "%.0f" }} messages are queued, and it has processed none in ten minutes.'
          runbook: docs/on-call.md#rotorwatchstagestalled

      # With one stalled partition the stage stays busy, and its lag can take an hour to exceed the lag threshold.
      - alert: RotorwatchBehind
        expr: max(rotorwatch_delay_seconds) > 600
        for: 5m
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: Some machines are not being evaluated
          description: "Their captures have waited {{ $value | humanizeDuration }}. The console marks them Behind."
          runbook: docs/on-call.md#rotorwatchbehind

      - alert: RotorwatchLagging
        expr: max by (service) (rotorwatch_lag_messages) > 1000
        for: 15m
        labels: {kind: pipeline, severity: warning}
        annotations:
          summary: "{{ $labels.service }} is lagging"
          description: '{{ $value | printf "%.0f" }} messages are queued, so alarms are delayed.'
          runbook: docs/on-call.md#rotorwatchlagging

      # In these two, `increase` alone would miss what a process counted before its first scrape.
      - alert: RotorwatchDeadLetters
        expr: |
          sum by (service) (
            (rotorwatch_dead_letters_total unless last_over_time(rotorwatch_dead_letters_total[1d] offset 30m))
            or increase(rotorwatch_dead_letters_total[30m])
          ) > 0
        labels: {kind: pipeline, severity: warning}
        annotations:
          summary: "{{ $labels.service }} is producing dead letters"
          description: The messages were not evaluated. `rotorwatch dead-letters list` shows them, with the reason.
          runbook: docs/on-call.md#rotorwatchdeadletters

      - alert: RotorwatchMessagesExpired
        expr: |
          sum by (service) (
            (rotorwatch_expired_messages_total unless last_over_time(rotorwatch_expired_messages_total[1d] offset 30m))
            or increase(rotorwatch_expired_messages_total[30m])
          ) > 0
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: "{{ $labels.service }} has lost messages"
          description: Kafka's retention deleted them before they were read.
          runbook: docs/on-call.md#rotorwatchmessagesexpired

      - alert: RotorwatchFleetFileInvalid
        expr: min(rotorwatch_fleet_file_valid) == 0
        for: 2m
        labels: {kind: pipeline, severity: warning}
        annotations:
          summary: The fleet file is invalid
          description: The last valid version is in use, but a restarted service will fail to start. The log names the field.
          runbook: docs/on-call.md#rotorwatchfleetfileinvalid

      - alert: RotorwatchMqttDisconnected
        expr: max by (broker) (rotorwatch_mqtt_connected) == 0
        for: 5m
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: "Ingest is disconnected from the MQTT broker {{ $labels.broker }}"
          description: No capture arrives by MQTT. The ingest log gives the reason.
          runbook: docs/on-call.md#rotorwatchmqttdisconnected

      - alert: RotorwatchNotificationsFailing
        expr: sum by (integration) (increase(alertmanager_notifications_failed_total[15m])) > 0
        labels: {kind: pipeline, severity: critical}
        annotations:
          summary: "Notifications by {{ $labels.integration }} are failing"
          description: A notification was not delivered. Alertmanager's log names the receiver.
          runbook: docs/on-call.md#rotorwatchnotificationsfailing
