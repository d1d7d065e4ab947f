# The pod settings that all six services share.
apiVersion: apps/v1
kind: Deployment
metadata: {name: placeholder}
spec:
  template:
    metadata:
      labels: {app.kubernetes.io/component: service}
    spec:
      securityContext: {runAsUser: 65534, runAsGroup: 65534}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/component: service}}
          matchLabelKeys: [app]
      containers:
        - name: main
          image: rotorwatch
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: rotorwatch-servers, optional: true} # passwords for your own Kafka or MQTT broker
          env:
            - name: ROTORWATCH_REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: rotorwatch, key: ROTORWATCH_REDIS_PASSWORD}}
          ports: [{name: http, containerPort: 8700}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5, periodSeconds: 5}
          resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1536Mi}}
          securityContext: {readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: fleet, mountPath: /etc/rotorwatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: fleet, configMap: {name: fleet}}
        - {name: tmp, emptyDir: {}}
