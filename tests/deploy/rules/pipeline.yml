rule_files: [../../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy pipeline fires only the watchdog, through a restart, a burst and one unready replica
    interval: 1m
    input_series:
      - &ingest {series: 'rotorwatch_ready{service="ingest", instance="1"}', values: 1x60}
      - &features {series: 'rotorwatch_ready{service="features", instance="2"}', values: 1x60}
      - &encoder {series: 'rotorwatch_ready{service="encoder", instance="3"}', values: 1x60}
      - &console {series: 'rotorwatch_ready{service="console", instance="4"}', values: 1x60}
      - {series: &shift 'rotorwatch_ready{service="shift", instance="5"}', values: 1x60}
      - {series: 'rotorwatch_ready{service="shift", instance="6"}', values: 0x60}
      - {series: &voting 'rotorwatch_ready{service="voting", instance="7"}', values: 1x10 stale 0 1x47}
      - {series: 'rotorwatch_lag_messages{service="shift"}', values: 3x10 5000x10 3x38}
      - {series: 'rotorwatch_busy_seconds_total{service="shift"}', values: 0+1x60}
      - {series: 'rotorwatch_dead_letters_total{service="shift"}', values: 0x60}
      - {series: 'rotorwatch_expired_messages_total{service="shift"}', values: 0x60}
      - {series: rotorwatch_fleet_file_valid, values: 1x60}
      - {series: rotorwatch_delay_seconds, values: 0x10 60+60x11 0x37}
      - {series: 'rotorwatch_mqtt_connected{broker="b"}', values: 1x10 0 0 1x47}
      - {series: 'alertmanager_notifications_failed_total{integration="email"}', values: 0x60}
    promql_expr_test:
      - expr: group by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1d]))
        eval_time: 1h
        exp_samples: [&watchdog {labels: '{alertname="RotorwatchWatchdog"}', value: 1}]

  - name: the embedded runtime is not missing four services
    interval: 1m
    input_series:
      - {series: 'rotorwatch_ready{service="ingest", instance="1"}', values: 1x10}
      - {series: 'rotorwatch_ready{service="console", instance="1"}', values: 1x10}
    promql_expr_test:
      - expr: &firing group by (alertname, service) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [*watchdog]

  - name: each failure fires its alert, and counter-based alerts resolve after half an hour
    interval: 1m
    input_series:
      - *ingest
      - *features
      - *encoder
      - *console
      - {series: *shift, values: 0x20 1x40}
      - {series: *voting, values: 1 stale _x19 1x40}
      - {series: 'rotorwatch_lag_messages{service="encoder"}', values: 2000x20 0x40}
      - {series: 'rotorwatch_busy_seconds_total{service="encoder"}', values: 0+60x60}
      - {series: 'rotorwatch_lag_messages{service="features"}', values: 1+1x20 0x40}
      - {series: 'rotorwatch_busy_seconds_total{service="features"}', values: 5x60}
      - {series: rotorwatch_delay_seconds, values: 0+60x20 0x40}
      - {series: 'rotorwatch_dead_letters_total{service="features"}', values: 0x10 1x50}
      # Counted before the first scrape.
      - {series: 'rotorwatch_dead_letters_total{service="ingest"}', values: _x10 1x50}
      - {series: 'rotorwatch_expired_messages_total{service="shift"}', values: _x10 9x50}
      - {series: 'rotorwatch_expired_messages_total{service="encoder"}', values: 0x10 9x50}
      - {series: 'rotorwatch_fleet_file_valid{instance="1"}', values: 0x20 1x40}
      - {series: 'rotorwatch_fleet_file_valid{instance="3"}', values: 1x60}
      - {series: 'rotorwatch_mqtt_connected{broker="b"}', values: 0x20 1x40}
      - {series: 'alertmanager_notifications_failed_total{integration="email"}', values: 0x10 2x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - *watchdog
          - {labels: '{alertname="RotorwatchServiceDown", service="voting"}', value: 1}
          - {labels: '{alertname="RotorwatchServiceUnready", service="shift"}', value: 1}
          - {labels: '{alertname="RotorwatchLagging", service="encoder"}', value: 1}
          - {labels: '{alertname="RotorwatchStageStalled", service="features"}', value: 1}
          - {labels: '{alertname="RotorwatchBehind"}', value: 1}
          - {labels: '{alertname="RotorwatchDeadLetters", service="features"}', value: 1}
          - {labels: '{alertname="RotorwatchDeadLetters", service="ingest"}', value: 1}
          - {labels: '{alertname="RotorwatchMessagesExpired", service="shift"}', value: 1}
          - {labels: '{alertname="RotorwatchMessagesExpired", service="encoder"}', value: 1}
          - {labels: '{alertname="RotorwatchFleetFileInvalid"}', value: 1}
          - {labels: '{alertname="RotorwatchMqttDisconnected"}', value: 1}
          - {labels: '{alertname="RotorwatchNotificationsFailing"}', value: 1}
      - {expr: *firing, eval_time: 45m, exp_samples: [*watchdog]}
