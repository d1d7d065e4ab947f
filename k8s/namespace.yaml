apiVersion: v1
kind: Namespace
metadata:
  name: rotorwatch
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Kafka, Prometheus and Alertmanager are unauthenticated, so only this namespace reaches them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: within}
spec:
  podSelector: {}
  ingress: [{from: [{podSelector: {}}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: with-logins}
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: [ingest, console, grafana]}]}
  ingress: [{ports: [{port: http}]}]
