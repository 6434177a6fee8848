shards: 3
replicas: 2
auth:
  workloadIdentity: { clientId: 00000000-0000-0000-0000-000000000001 }
  perShard:
    - existingSecret: shard-zero
config:
  fabric: { requests_per_minute: 200 }
  metrics: { max_detailed_pipelines: 1000000 }
  deadlines:
    - { workspace: Finance, pipeline: daily_load, by: "06:00", timezone: Europe/London }
web: { existingSecret: web-config, tls: true, externalUrl: "https://example.com/fabric/{shard}" }
serviceMonitor:
  enabled: true
  endpoint:
    basicAuth:
      username: { name: scraper, key: username }
      password: { name: scraper, key: password }
prometheusRule: { enabled: true }
dashboards: { enabled: true }
networkPolicy:
  enabled: true
  from:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 443, protocol: TCP }, { port: 3128, protocol: TCP }]
podAnnotations: { team: data }
podLabels: { team: data }
nodeSelector: { kubernetes.io/os: linux }
tolerations: [{ key: monitoring, operator: Exists }]
extraArgs: [--web.enable-lifecycle]
extraEnv: [{ name: HTTPS_PROXY, value: "http://proxy:3128" }]
extraVolumes: [{ name: ca, configMap: { name: ca } }]
extraVolumeMounts: [{ name: ca, mountPath: /etc/ca }]
