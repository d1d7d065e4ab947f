# For a Redis of your own, leave this file out and set ROTORWATCH_REDIS.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  serviceName: redis
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: main
          image: redis:8.2.6
          # Half of the memory limit, which leaves room for the fork that rewrites the append-only file.
          args: [redis-server, /etc/redis/redis.conf, --requirepass, $(REDISCLI_AUTH), --maxmemory, 2gb]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: rotorwatch, key: ROTORWATCH_REDIS_PASSWORD}}
          livenessProbe: {tcpSocket: {port: 6379}, initialDelaySeconds: 10}
          readinessProbe: {exec: {command: [sh, -c, redis-cli ping | grep -q PONG]}, periodSeconds: 5, timeoutSeconds: 3}
          resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 4Gi}}
          securityContext: {readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/redis, readOnly: true}
      volumes: [{name: config, configMap: {name: redis}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec: {selector: {app: redis}, ports: [{port: 6379}]}
