{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: {{ .apiVersion }}
kind: ServiceMonitor
metadata:
  name: {{ include "exporter.fullname" $ }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "exporter.labels" $ | nindent 4 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  # One job, fabric-latency-exporter, for every shard.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "exporter.selector" $ | nindent 6 }}
  {{- /* The pod name is stable across restarts, unlike its IP address, so counters keep the same series. */}}
  {{- $instance := dict "action" "replace" "sourceLabels" (list "__meta_kubernetes_pod_name") "targetLabel" "instance" }}
  {{- $endpoint := dict "port" "http" "scheme" (ternary "https" "http" $.Values.web.tls) "interval" .interval "scrapeTimeout" .scrapeTimeout "relabelings" (list $instance) }}
  endpoints: {{- mergeOverwrite $endpoint .endpoint | list | toYaml | nindent 4 }}
  {{- with .spec }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
{{- end }}
