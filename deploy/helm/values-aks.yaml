# AKS, with workload identity and Azure Managed Prometheus. Add the image and the identity:
#
#   --set image.repository=REGISTRY.azurecr.io/fabric-latency-exporter
#   --set auth.workloadIdentity.clientId=CLIENT_ID
#
# Azure ignores PrometheusRule resources. Deploy the rules in deploy/azure instead.
config:
  auth:
    method: workload_identity

persistence:
  storageClass: managed-csi

serviceMonitor:
  enabled: true
  apiVersion: azmonitoring.coreos.com/v1
  # The label limits that Azure requires in every ServiceMonitor.
  spec:
    labelLimit: 63
    labelNameLengthLimit: 511
    labelValueLengthLimit: 1023
