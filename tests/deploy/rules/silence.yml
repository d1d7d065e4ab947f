rule_files: [../../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a gateway whose machines time out over an hour is one alert, until the last recovers
    interval: 1m
    input_series:
      - series: &ready rotorwatch_ready{service="console"}
        values: 1x69 stale _x19 1x20
      - series: &a rotorwatch_alarm_since_seconds{alarm="a", machine="fan", site="north", gateway="gw", kind="silence", severity="warning"}
        values: _ 60x68 stale _x19 60x4 stale
      - series: &b rotorwatch_alarm_since_seconds{alarm="b", machine="pump", site="north", gateway="gw", kind="silence", severity="warning"}
        values: _x20 1200x49 stale _x19 1200x9 stale
      - series: rotorwatch_alarm_since_seconds{alarm="c", machine="mill", site="north", gateway="gw", kind="silence", severity="warning"}
        values: _x60 3600x9 stale _x19 3600x9 stale
      - series: &info-a rotorwatch_alarm_info{alarm="a", condition="sensor_fault", sensor="de", evidence="No capture from de since 1970-01-01T00:00:00Z.", page="http://c/machine?name=fan"}
        values: 1x110
      - {series: &info-b 'rotorwatch_alarm_info{alarm="b"}', values: 1x110}
      - {series: 'rotorwatch_alarm_info{alarm="c"}', values: 1x110}
    alert_rule_test:
      - eval_time: 10m
        alertname: RotorwatchSilence
        exp_alerts:
          - exp_labels: &identity {site: north, gateway: gw, outage: "60", kind: silence, severity: warning}
            exp_annotations:
              summary: "fan: no data through gateway gw"
              description: No capture from de since 1970-01-01T00:00:00Z.
              since: 1970-01-01 00:01 UTC
              page_url: http://c/machine?name=fan
              runbook_url: http://c/runbooks/silence
      - eval_time: 80m # while no console can be scraped
        alertname: RotorwatchSilence
        exp_alerts:
          - exp_labels: *identity
            exp_annotations:
              summary: "fan and others, 3 machines in all: no data through gateway gw"
              description: No capture from de since 1970-01-01T00:00:00Z.
              since: 1970-01-01 00:01 UTC
              page_url: http://c/machine?name=fan
              runbook_url: http://c/runbooks/silence
      - {eval_time: 80m, alertname: RotorwatchAlarm, exp_alerts: []}
    promql_expr_test:
      - expr: &evaluations sum by (gateway, outage) (count_over_time(ALERTS{alertname="RotorwatchSilence"}[1d]))
        eval_time: 110m
        exp_samples: [{labels: '{gateway="gw", outage="60"}', value: 99}]

  - name: neither an old outage nor one on another gateway masks a new outage
    interval: 1m
    input_series:
      - {series: *ready, values: 1x130}
      - {series: *a, values: _ 60x129}
      - {series: *b, values: _x125 7500x5}
      - series: rotorwatch_alarm_since_seconds{alarm="d", machine="belt", site="north", gateway="other", kind="silence", severity="warning"}
        values: _x5 300x125
      - {series: *info-a, values: 1x130}
      - {series: *info-b, values: 1x130}
      - {series: 'rotorwatch_alarm_info{alarm="d"}', values: 1x130}
    promql_expr_test:
      - expr: *evaluations
        eval_time: 130m
        exp_samples:
          - {labels: '{gateway="gw", outage="60"}', value: 130}
          - {labels: '{gateway="other", outage="300"}', value: 126}
          - {labels: '{gateway="gw", outage="7500"}', value: 6}
