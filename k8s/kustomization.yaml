# Needs the secret `rotorwatch` and the image: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rotorwatch

images:
  - {name: rotorwatch, newName: rotorwatch, newTag: 0.1.0} # newName: your registry and repository

configMapGenerator:
  - name: settings
    literals:
      - ROTORWATCH_CONSOLE_URL=http://localhost:8700 # the public URL, for links in notifications
      - ROTORWATCH_HOST=0.0.0.0
      - ROTORWATCH_PORT=8700
      - ROTORWATCH_FLEET=/etc/rotorwatch/fleet.yaml
      - ROTORWATCH_KAFKA=kafka:9092
      - ROTORWATCH_REDIS=redis://redis:6379
      - ROTORWATCH_PARTITIONS=4

resources:
  - ../deploy
  - namespace.yaml
  - frontends.yaml
  - stages.yaml
  - autoscaling.yaml # needs KEDA
  - kafka.yaml
  - redis.yaml
  - prometheus.yaml
  - alertmanager.yaml
  - grafana.yaml

patches:
  - path: patches/service.yaml
    target: {kind: Deployment|StatefulSet, labelSelector: app.kubernetes.io/component=service}
  - path: patches/restricted.yaml
    target: {kind: Deployment|StatefulSet}
