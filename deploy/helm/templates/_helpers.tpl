{{/* Truncated to leave room for the shard index, and for the hash that Kubernetes adds to a revision label. */}}
{{- define "exporter.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 48 | trimSuffix "-" -}}
{{- end }}

{{- define "exporter.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "exporter.labels" -}}
{{ include "exporter.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{/* Takes (list root shard). */}}
{{- define "exporter.shardSelector" -}}
{{ include "exporter.selector" (first .) }}
app.kubernetes.io/component: shard-{{ last . }}
{{- end }}

{{- define "exporter.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "exporter.fullname" .) "default" .Values.serviceAccount.create) -}}
{{- end }}

{{/* A shard's identity, as JSON. Takes (list root shard). */}}
{{- define "exporter.identity" -}}
{{- $auth := (first .).Values.auth -}}
{{- if lt (last .) (len $auth.perShard) }}{{ $auth = index $auth.perShard (last .) }}{{ end -}}
{{- $clientId := dig "workloadIdentity" "clientId" "" $auth -}}
{{- if and $clientId $auth.existingSecret }}{{ fail "auth: set workloadIdentity.clientId or existingSecret, not both" }}{{ end -}}
{{- dict "clientId" $clientId "tenantId" (dig "workloadIdentity" "tenantId" "" $auth) "secret" (dig "existingSecret" "" $auth) | toJson -}}
{{- end }}

{{/* One pod's share of its identity's request quota. Takes (list root shard). */}}
{{- define "exporter.quota" -}}
{{- $root := first . -}}
{{- $identity := include "exporter.identity" . -}}
{{- $pods := 0 -}}
{{- range until (int $root.Values.shards) -}}
  {{- if eq $identity (include "exporter.identity" (list $root .)) }}{{ $pods = add $pods $root.Values.replicas }}{{ end -}}
{{- end -}}
{{- $quota := dig "fabric" "requests_per_minute" 120 $root.Values.config | int -}}
{{- if lt $quota (int $pods) }}{{ fail (printf "config.fabric.requests_per_minute: %d cannot be divided among %d pods" $quota $pods) }}{{ end -}}
{{- div $quota $pods -}}
{{- end }}

{{- define "exporter.probe" -}}
httpGet:
  path: {{ last . }}
  port: http
  scheme: {{ ternary "HTTPS" "HTTP" (first .).Values.web.tls }}
timeoutSeconds: 5
{{- end }}
