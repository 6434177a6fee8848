{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- if and (ne $.Values.service.type "ClusterIP") (not .from) }}
{{- fail (printf "service.type is %s, but the NetworkPolicy admits no client from outside the cluster. Add an ipBlock to networkPolicy.from, or set networkPolicy.enabled=false" $.Values.service.type) }}
{{- end }}
{{- $clients := .from | default (list (dict "podSelector" dict)) }}
{{- $restrictsEgress := kindIs "slice" .egress }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "exporter.fullname" $ }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "exporter.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "exporter.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if $restrictsEgress }}, Egress{{ end }}]
  ingress:
    - from: {{- concat $clients (.scrapers | default list) | toYaml | nindent 8 }}
      ports:
        - port: http
  {{- if $restrictsEgress }}
  egress: {{- toYaml .egress | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
