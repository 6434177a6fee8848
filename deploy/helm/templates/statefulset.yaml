{{- $name := include "exporter.fullname" . }}
{{- range $shard := until (int .Values.shards) }}
{{- with $ }}
{{- $selector := include "exporter.shardSelector" (list . $shard) }}
{{- $identity := include "exporter.identity" (list . $shard) | fromJson }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-{{ $shard }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "exporter.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}-{{ $shard }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
        {{- if $identity.clientId }}
        azure.workload.identity/use: "true"
        {{- end }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "exporter.serviceAccount" . }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- $selector | nindent 20 }}
      {{- end }}
      containers:
        - name: exporter
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - {{ ternary "demo" "serve" .Values.demo }}
            - --log.level={{ .Values.log.level }}
            - --log.format={{ .Values.log.format }}
            {{- with .Values.web.externalUrl }}
            - {{ print "--web.external-url=" (replace "{shard}" (toString $shard) .) | quote }}
            {{- end }}
            {{- if .Values.web.existingSecret }}
            - --web.config.file=/etc/fabric-latency-exporter-web/web.yaml
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            # Environment variables instead of flags, so that `kubectl exec ... check` inherits them.
            - name: FABRIC_EXPORTER_SHARD
              value: {{ quote $shard }}
            - name: FABRIC_EXPORTER_TOTAL_SHARDS
              value: {{ quote .Values.shards }}
            - name: FABRIC_EXPORTER_CONFIG_FILE
              value: /etc/fabric-latency-exporter/config.yaml
            - name: FABRIC_EXPORTER_FABRIC__REQUESTS_PER_MINUTE
              value: {{ include "exporter.quota" (list . $shard) | quote }}
            {{- with $identity.clientId }}
            - name: AZURE_CLIENT_ID
              value: {{ quote . }}
            {{- end }}
            {{- with $identity.tenantId }}
            - name: AZURE_TENANT_ID
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with $identity.secret }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
          ports:
            - name: http
              containerPort: 10731
          # A large ledger is loaded, and possibly migrated, before the first response.
          startupProbe: {{- include "exporter.probe" (list . "/-/healthy") | nindent 12 }}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe: {{- include "exporter.probe" (list . "/-/healthy") | nindent 12 }}
          readinessProbe: {{- include "exporter.probe" (list . "/-/ready") | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - name: ledger
              mountPath: /var/lib/fabric-latency-exporter
            - name: config
              mountPath: /etc/fabric-latency-exporter
              readOnly: true
            - name: tmp
              mountPath: /tmp
            {{- if .Values.web.existingSecret }}
            - name: web
              mountPath: /etc/fabric-latency-exporter-web
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.web.existingSecret }}
        - name: web
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- if not .Values.persistence.enabled }}
        - name: ledger
          emptyDir: {}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - metadata:
        name: ledger
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size }}
  {{- end }}
{{- end }}
{{- end }}
