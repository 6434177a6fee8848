{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "exporter.fullname" $ }}-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "exporter.labels" $ | nindent 4 }}
    {{- with $.Values.dashboards.labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* The sidecar puts every chart's dashboards in one directory. */}}
  fabric-{{ base $path | trimPrefix "fabric-" }}: | {{- $.Files.Get $path | nindent 4 }}
{{- else }}
{{- fail "files/dashboards is empty: check the repository out with symbolic links" }}
{{- end }}
{{- end }}
