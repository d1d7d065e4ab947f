# The files that Compose mounts, as ConfigMaps for ../k8s.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: fleet
    files: [config/fleet.yaml]
    options: {disableNameSuffixHash: true} # the services reload it without a restart
  - name: kafka
    envs: [kafka.env]
  - name: redis
    files: [redis.conf]
  - name: prometheus
    files: [prometheus/prometheus.yml, prometheus/rules.yml]
  - name: grafana
    envs: [grafana/grafana.env]
  - name: grafana-provisioning
    files: [grafana/datasource.yml, grafana/provider.yml]
  - name: grafana-dashboards
    files: [grafana/dashboards/fleet.json, grafana/dashboards/machine.json, grafana/dashboards/pipeline.json]
