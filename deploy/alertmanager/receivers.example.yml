# Notification receivers. Each entry is an Alertmanager receiver, without a name and with up to three more keys:
#
#   takes   some of page, ticket, sensors, pipeline and watchdog. By default, all but watchdog.
#   site    only machines of this site in the fleet file
#   team    only machines of this team
#
# An alert goes to the most specific matching entries: site and team, then team, then site, then neither.

- takes: [page, pipeline]
  pagerduty_configs:
    - routing_key: YOUR-INTEGRATION-KEY
      severity: "{{ .CommonLabels.severity }}"

- takes: [page]
  site: north
  team: mechanical
  pagerduty_configs:
    - routing_key: THAT-TEAMS-INTEGRATION-KEY
      severity: "{{ .CommonLabels.severity }}"

- takes: [ticket]
  email_configs:
    - to: maintenance@example.com
      from: rotorwatch@example.com
      smarthost: smtp.example.com:587
      auth_username: rotorwatch
      auth_password: YOUR-PASSWORD

- takes: [ticket]
  site: north
  webhook_configs:
    - url: https://work-orders.example.com/rotorwatch

- takes: [sensors]
  slack_configs:
    - api_url: https://hooks.slack.com/services/YOUR/INCOMING/WEBHOOK
      channel: "#instrumentation"

# A dead man's switch: a service that calls you when these requests stop.
- takes: [watchdog]
  webhook_configs:
    - url: https://heartbeat.example.com/rotorwatch
