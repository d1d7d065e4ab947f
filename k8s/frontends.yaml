# Ingest and the console. Point an Ingress with TLS at the services rotorwatch-ingest and rotorwatch-console.
# patches/service.yaml completes each pod. The headless services are for Prometheus.
apiVersion: apps/v1
kind: StatefulSet # the pod name determines the MQTT session's client id, which must be stable
metadata: {name: ingest, labels: {app.kubernetes.io/component: service}}
spec:
  replicas: 2
  serviceName: ingest
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: ingest}}
  template:
    metadata: {labels: {app: ingest}}
    spec:
      containers:
        - name: main
          args: [service, ingest]
          env:
            - name: ROTORWATCH_INGEST_TOKEN
              valueFrom: {secretKeyRef: {name: rotorwatch, key: ROTORWATCH_INGEST_TOKEN}}
---
apiVersion: v1
kind: Service
metadata: {name: rotorwatch-ingest}
spec: {selector: {app: ingest}, ports: [{name: http, port: 8701, targetPort: http}]}
---
apiVersion: v1
kind: Service
metadata: {name: ingest}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: ingest}, ports: [{name: http, port: 8700}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ingest}
spec: {maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: ingest}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: console, labels: {app.kubernetes.io/component: service}}
spec:
  replicas: 2
  selector: {matchLabels: {app: console}}
  template:
    metadata: {labels: {app: console}}
    spec:
      containers:
        - name: main
          args: [service, console]
          env:
            - name: ROTORWATCH_USERS
              valueFrom: {secretKeyRef: {name: rotorwatch, key: ROTORWATCH_USERS}}
            - name: ROTORWATCH_METRICS_TOKEN
              valueFrom: {secretKeyRef: {name: rotorwatch, key: ROTORWATCH_METRICS_TOKEN}}
---
apiVersion: v1
kind: Service
metadata: {name: rotorwatch-console}
spec: {selector: {app: console}, ports: [{name: http, port: 8700, targetPort: http}]}
---
apiVersion: v1
kind: Service
metadata: {name: console}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: console}, ports: [{name: http, port: 8700}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: console}
spec: {maxUnavailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: console}}}
