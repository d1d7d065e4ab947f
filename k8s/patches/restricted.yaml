# Every pod meets the `restricted` security standard.
apiVersion: apps/v1
kind: Deployment
metadata: {name: placeholder}
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # Kafka would read KAFKA_PORT as a broker property
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: main
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
