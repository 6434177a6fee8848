image:
  # The repository to which you pushed the image built from the Dockerfile.
  repository: fabric-latency-exporter
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# Monitor the simulated tenant instead of a real one. `auth` and `config` are then unused.
demo: false

# The number of shards that divide the workspaces. Each is a StatefulSet and a Service, named <release>-<shard>.
shards: 1
# Independent replicas per shard, each with its own ledger. Use 2 to tolerate a node failure.
replicas: 1

# Set either workloadIdentity.clientId or existingSecret.
auth:
  workloadIdentity:
    clientId: ""
    # Empty means the cluster's tenant.
    tenantId: ""
  # A Secret with the keys AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET.
  existingSecret: ""
  # Identities for shards 0, 1, ... in the same two forms. Shards without an entry use the identity above.
  perShard: []

# The exporter's configuration: see docs/configuration.md. Here `fabric.requests_per_minute` is the
# quota of an identity, and the chart divides it among the pods that share that identity.
config: {}

web:
  # A Secret with `web.yaml` (TLS and passwords) and the files that it names.
  existingSecret: ""
  # Whether that file turns TLS on, so that probes and scrapes use https.
  tls: false
  # The external URL of the web pages. Required for the links in alerts.
  # {shard} is replaced by the shard index.
  externalUrl: ""

log:
  level: info
  format: logfmt

persistence:
  # If disabled, each restart fetches the history again and resets the counters.
  enabled: true
  size: 8Gi
  # Empty means the default class. It must be a block volume, not NFS or Azure Files.
  storageClass: ""

service:
  type: ClusterIP
  port: 10731
  annotations: {}

serviceAccount:
  create: true
  name: ""
  annotations: {}

serviceMonitor:
  enabled: false
  # azmonitoring.coreos.com/v1 for Azure Managed Prometheus.
  apiVersion: monitoring.coreos.com/v1
  labels: {}
  interval: 30s
  scrapeTimeout: 10s
  # Additional keys for the endpoint, such as basicAuth and tlsConfig.
  endpoint: {}
  # Additional keys for the spec, such as labelLimit.
  spec: {}

prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for each dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may scrape. Add any other collector, or its scrapes time out.
  scrapers:
    # Prometheus in any namespace, as its operator and kube-prometheus-stack label it.
    - namespaceSelector: {}
      podSelector:
        matchExpressions:
          - { key: app.kubernetes.io/name, operator: In, values: [prometheus, prometheus-agent] }
    # Azure Managed Prometheus.
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: kube-system }
      podSelector:
        matchLabels: { rsName: ama-metrics }
  # Other allowed peers, such as an ingress controller. Empty means any pod in the release's namespace.
  from: []
  # Egress rules; null does not restrict egress. For DNS and https only, add any proxy's port to:
  #   [{ ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }, { port: 443, protocol: TCP }] }]
  egress: null

resources:
  requests: { cpu: 50m, memory: 128Mi }
  limits: { memory: 512Mi }

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
# If empty, a shard's replicas are spread across nodes.
affinity: {}
priorityClassName: ""
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
