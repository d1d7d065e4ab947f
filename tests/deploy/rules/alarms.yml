rule_files: [../../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: an alarm reports machine, component, evidence and start time, and resolves as soon as it is closed
    interval: 1m
    input_series:
      - series: &ready rotorwatch_ready{service="console", instance="a"}
        values: 1x10
      - series: &critical rotorwatch_alarm_since_seconds{instance="a", alarm="1", machine="pump 7", site="north", team="mechanical", gateway="gw", kind="machine", severity="critical"}
        values: 1798761600x4 stale
      - series: &info rotorwatch_alarm_info{instance="a", alarm="1", condition="outer_race", sensor="de", evidence="Lines at 3.58 orders.", page="https://rw.example.com/machine?name=pump%207"}
        values: 1x4 stale
    alert_rule_test:
      - eval_time: 4m
        alertname: RotorwatchAlarm
        exp_alerts:
          - exp_labels: &identity {alarm: "1", machine: pump 7, site: north, team: mechanical, kind: machine, severity: critical}
            exp_annotations: &annotations
              summary: "pump 7: outer race, critical"
              description: Sensor de. Lines at 3.58 orders.
              condition: outer_race
              since: 2027-01-01 00:00 UTC
              page_url: https://rw.example.com/machine?name=pump%207
              runbook_url: https://rw.example.com/runbooks/outer_race
      - {eval_time: 5m, alertname: RotorwatchAlarm, exp_alerts: []}

  - name: an alarm that becomes classified is the same alert, even while two consoles disagree
    interval: 1m
    input_series:
      - {series: *ready, values: 1x10}
      - {series: *critical, values: 1798761600x10}
      - series: rotorwatch_alarm_since_seconds{instance="b", alarm="1", machine="pump 7", site="north", team="mechanical", gateway="gw", kind="machine", severity="critical"}
        values: 1798761600x3 stale
      - {series: 'rotorwatch_alarm_info{instance="a", alarm="1", condition="unknown"}', values: 1 1 stale}
      - {series: 'rotorwatch_alarm_info{instance="b", alarm="1", condition="unknown"}', values: 1x3 stale}
      - {series: *info, values: _ _ 1x8}
    alert_rule_test:
      - {eval_time: 10m, alertname: RotorwatchAlarm, exp_alerts: [{exp_labels: *identity, exp_annotations: *annotations}]}
    promql_expr_test:
      - expr: &evaluations sum by (severity) (count_over_time(ALERTS{alertname="RotorwatchAlarm"}[1d]))
        eval_time: 10m
        exp_samples: [{labels: '{severity="critical"}', value: 11}]
      - expr: count(count_over_time(ALERTS{alertname="RotorwatchAlarm"}[1d]))
        eval_time: 10m
        exp_samples: [{value: 1}]

  - name: an acknowledged alarm keeps firing through three hours with no console, and one closed just before stays closed
    interval: 1m
    input_series:
      - {series: *ready, values: 1x4 stale _x179 1x5}
      - {series: *critical, values: 1798761600x4 stale _x179 1798761600 stale}
      - {series: *info, values: 1x4 stale _x179 1 stale}
      - {series: 'rotorwatch_alarm_acknowledged{alarm="1"}', values: 1x4 stale _x179 1 stale}
      - {series: 'rotorwatch_alarm_since_seconds{alarm="2", kind="machine", severity="warning"}', values: 0x3 stale}
      - {series: 'rotorwatch_alarm_info{alarm="2"}', values: 1x3 stale}
    alert_rule_test:
      - {eval_time: 3h, alertname: RotorwatchAlarm, exp_alerts: [{exp_labels: *identity, exp_annotations: *annotations}]}
      - {eval_time: 3h, alertname: RotorwatchReminder, exp_alerts: []}
      - {eval_time: 3h, alertname: RotorwatchQuiet, exp_alerts: [{exp_labels: {alarm: "1", reason: acknowledged}}]}
    promql_expr_test:
      - expr: *evaluations
        eval_time: 190m
        exp_samples: [{labels: '{severity="critical"}', value: 186}, {labels: '{severity="warning"}', value: 4}]

  - name: a warning that escalates pages, and its ticket stays open until the alarm closes
    interval: 1m
    input_series:
      - {series: *ready, values: 1x20}
      - series: rotorwatch_alarm_since_seconds{instance="a", alarm="1", machine="pump 7", site="north", team="mechanical", gateway="gw", kind="machine", severity="warning"}
        values: 0x2 stale
      - {series: *critical, values: _x3 0x11 stale}
      - {series: *info, values: 1x14 stale}
    promql_expr_test:
      - expr: *evaluations
        eval_time: 20m
        exp_samples: [{labels: '{severity="warning"}', value: 15}, {labels: '{severity="critical"}', value: 12}]

  - name: a page has a reminder each hour, but none in maintenance or once acknowledged, and a ticket has none
    interval: 1m
    input_series:
      - {series: *ready, values: 1x200}
      - {series: *critical, values: 1798761600x200}
      - {series: *info, values: 1x200}
      - {series: 'rotorwatch_maintenance{machine="pump 7"}', values: _x90 1x10 stale}
      - {series: 'rotorwatch_maintenance{machine="another"}', values: 1x200}
      - {series: 'rotorwatch_alarm_acknowledged{alarm="1"}', values: _x150 1x50}
      - {series: 'rotorwatch_alarm_since_seconds{alarm="2", kind="machine", severity="warning"}', values: 0x200}
      - {series: 'rotorwatch_alarm_info{alarm="2"}', values: 1x200}
    alert_rule_test:
      - {eval_time: 59m, alertname: RotorwatchReminder, exp_alerts: []}
      - eval_time: 60m
        alertname: RotorwatchReminder
        exp_alerts: [{exp_labels: {<<: *identity, hour: "1"}, exp_annotations: *annotations}]
      - {eval_time: 95m, alertname: RotorwatchReminder, exp_alerts: []}
      - {eval_time: 95m, alertname: RotorwatchQuiet, exp_alerts: [{exp_labels: {alarm: "1", reason: maintenance}}]}
      - eval_time: 120m
        alertname: RotorwatchReminder
        exp_alerts: [{exp_labels: {<<: *identity, hour: "2"}, exp_annotations: *annotations}]
      - {eval_time: 151m, alertname: RotorwatchReminder, exp_alerts: []}

  # test_alertmanager.py sends these sequences to Alertmanager.
  - name: an acknowledgement inhibits the reminder one evaluation before it resolves, and outlasts the alarm
    interval: 1m
    input_series:
      - {series: *ready, values: 1x90}
      - {series: *critical, values: 0x74 stale}
      - {series: *info, values: 1x74 stale}
      - {series: 'rotorwatch_alarm_acknowledged{alarm="1"}', values: _x70 1x4 stale}
    promql_expr_test:
      - expr: &firing group by (alertname, reason, hour) (ALERTS{alarm="1"})
        eval_time: 69m
        exp_samples:
          - &alarm {labels: '{alertname="RotorwatchAlarm"}', value: 1}
          - &reminder {labels: '{alertname="RotorwatchReminder", hour="1"}', value: 1}
      - expr: *firing
        eval_time: 70m
        exp_samples: [*alarm, *reminder, &acknowledged {labels: '{alertname="RotorwatchQuiet", reason="acknowledged"}', value: 1}]
      - {expr: *firing, eval_time: 71m, exp_samples: [*alarm, *acknowledged]}
      - {expr: 'group by (alertname, reason) (ALERTS{reason!="closed", alarm="1"})', eval_time: 75m, exp_samples: [*acknowledged]}
      - {expr: *firing, eval_time: 81m, exp_samples: []}

  - name: an acknowledgement on the hour starts no new reminder
    interval: 1m
    input_series:
      - {series: *ready, values: 1x130}
      - {series: *critical, values: 0x130}
      - {series: *info, values: 1x130}
      - {series: 'rotorwatch_alarm_acknowledged{alarm="1"}', values: _x120 1x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 120m, exp_samples: [*alarm, *reminder, *acknowledged]}
      - {expr: *firing, eval_time: 121m, exp_samples: [*alarm, *acknowledged]}

  - name: closing an unacknowledged alarm inhibits the reminder one evaluation before both resolve
    interval: 1m
    input_series:
      - {series: *ready, values: 1x90}
      - {series: *critical, values: 0x69 stale}
      - {series: *info, values: 1x69 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples: [*alarm, *reminder, &closed {labels: '{alertname="RotorwatchQuiet", reason="closed"}', value: 1}]
      - {expr: *firing, eval_time: 71m, exp_samples: [*closed]}
      - {expr: *firing, eval_time: 77m, exp_samples: []}
      - {expr: 'count(count_over_time(ALERTS{alertname="RotorwatchAlarm"}[1d]))', eval_time: 90m, exp_samples: [{value: 1}]}

  - name: a machine that moves to another site leaves no reminder at the old one
    interval: 1m
    input_series:
      - {series: *ready, values: 1x90}
      - {series: *critical, values: 0x69 stale}
      - series: rotorwatch_alarm_since_seconds{alarm="1", machine="pump 7", site="south", kind="machine", severity="critical"}
        values: _x70 0x20
      - {series: *info, values: 1x90}
    promql_expr_test:
      - {expr: 'ALERTS{site="north"}', eval_time: 70m, exp_samples: []}
      - {expr: *firing, eval_time: 70m, exp_samples: [*alarm]}

  - name: a trained model's label is percent-encoded in the runbook URL
    interval: 1m
    input_series:
      - {series: 'rotorwatch_alarm_since_seconds{alarm="1", machine="m", severity="warning"}', values: "0"}
      - {series: 'rotorwatch_alarm_info{alarm="1", condition="ball 7/1000", sensor="de", evidence="Loud.", page="http://c/machine?name=m"}', values: "1"}
    alert_rule_test:
      - eval_time: 0m
        alertname: RotorwatchAlarm
        exp_alerts:
          - exp_labels: {alarm: "1", machine: m, severity: warning}
            exp_annotations:
              summary: "m: ball 7/1000, warning"
              description: Sensor de. Loud.
              condition: ball 7/1000
              since: 1970-01-01 00:00 UTC
              page_url: http://c/machine?name=m
              runbook_url: http://c/runbooks/ball%207%2F1000
