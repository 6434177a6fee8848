# Alerts for the exporter's regression detector and for capacity throttling. See docs/alerts.md.
groups:
  - name: fabric-regressions
    interval: 1m
    rules:
      - record: capacity:fabric_capacity_throttled:info
        expr: |
          group by (capacity_id) (
            (min_over_time(fabric_capacity_throttling_ratio[5m]) > 1 and fabric_capacity_throttling_ratio offset 5m > 1)
            or (fabric_capacity_state{state="Overloaded"} and ignoring (reason) fabric_capacity_state{state="Overloaded"} offset 5m)
          )

      - record: workspace:fabric_capacity_throttled:info
        expr: group by (workspace) (fabric_workspace_info and on (capacity_id) capacity:fabric_capacity_throttled:info)

      - record: pipeline:fabric_pipeline_deadline:info
        expr: |
          group by (workspace, pipeline) (
            fabric_pipeline_deadline_state
            or instance_deadline:fabric_pipeline_deadline_urgent_from:remembered > 0
          )

      # One series per pipeline, for any number of measures. Catching up or a throttled capacity
      # prevents it from opening. Neither closes it, nor does an exporter outage of up to 1 day.
      - record: pipeline:fabric_pipeline_regression:open
        expr: |
          group without (instance, pod, replica, shard, measure, layer) (
            fabric_pipeline_regression == 1
            unless on (instance, workspace) fabric_exporter_catching_up == 1
            unless (
              fabric_pipeline_regression{layer=~"start_delay|queued"}
              and on (workspace) last_over_time(workspace:fabric_capacity_throttled:info[1d])
            )
          )
          or on (workspace, pipeline) (
            pipeline:fabric_pipeline_regression:open
            and on (workspace, pipeline) (
              fabric_pipeline_regression == 1
              or (last_over_time(fabric_pipeline_regression[1d]) == 1 unless on (workspace) fabric_exporter_catching_up == 0)
            )
          )

      - alert: FabricPipelineRegression
        expr: |
          last_over_time(pipeline:fabric_pipeline_regression:open[5m])
          and on (workspace, pipeline) pipeline:fabric_pipeline_deadline:info
        labels:
          severity: warning
        annotations: &regression
          summary: "{{ $labels.pipeline }} in {{ $labels.workspace }} has become slower"
          description: >-
            {{ $pipeline := printf "workspace=%q,pipeline=%q" $labels.workspace $labels.pipeline -}}
            {{ range printf "topk by (measure) (1, fabric_pipeline_regression{%s} == 1)" $pipeline | query | sortByLabel "measure" -}}
            {{ $measure := printf "%s,measure=%q,instance=%q" $pipeline .Labels.measure .Labels.instance -}}
            {{ .Labels.measure }}:
            {{- range printf "round(fabric_pipeline_recent_seconds{%s})" $measure | query | sortByLabel "percentile" }}
            p{{ .Labels.percentile }} {{ humanizeDuration .Value }}
            {{- range printf "round(fabric_pipeline_baseline_seconds{%s,percentile=%q})" $measure .Labels.percentile | query }} (was {{ humanizeDuration .Value }}){{ end }}
            {{- if eq .Labels.percentile "50" }},{{ else }}.{{ end }}{{ end }}
            {{- with .Labels.layer }} The {{ . }} layer grew most.{{ end }}
            {{- range printf "round(fabric_pipeline_regression_activity_growth_seconds{%s})" $measure | query }} The activity "{{ .Labels.activity }}" grew by {{ humanizeDuration .Value }}.{{ end }}
            {{ end -}}
            Run `fabric-latency-exporter explain` on a slow run. If the change is expected, set baseline_since for the pipeline.
          page_url: >-
            {{ range printf "topk(1, workspace:fabric_exporter_url:info{workspace=%q}) or on () fabric:exporter_url:info" $labels.workspace | query }}{{ .Labels.url }}{{ end -}}
            /pipeline?workspace={{ urlquery $labels.workspace }}&pipeline={{ urlquery $labels.pipeline }}
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricpipelineregression'

      - alert: FabricPipelineRegression
        expr: |
          last_over_time(pipeline:fabric_pipeline_regression:open[5m])
          unless on (workspace, pipeline) pipeline:fabric_pipeline_deadline:info
        labels:
          severity: info
        annotations: *regression

      - alert: FabricCapacityThrottled
        expr: last_over_time(capacity:fabric_capacity_throttled:info[30m])
        labels:
          severity: warning
        annotations:
          summary: >-
            The capacity {{ range printf "topk(1, fabric_capacity_info{capacity_id=%q})" $labels.capacity_id | query }}{{ .Labels.capacity }}{{ else }}{{ $labels.capacity_id }}{{ end }} is throttled
          description: >-
            {{ $capacity := printf "capacity_id=%q" $labels.capacity_id -}}
            {{ range printf "max by (limit) (fabric_capacity_throttling_ratio{%s}) > 1" $capacity | query | sortByLabel "limit" }}{{ .Labels.limit }} is at {{ humanizePercentage .Value }} of its limit. {{ end -}}
            {{ range printf "count(group by (workspace, pipeline) (fabric_pipeline_info{%s}))" $capacity | query }}Pipelines on this capacity: {{ .Value }}. {{ end -}}
            Their start delay and queue alerts are suppressed, but deadline alerts still fire. Find the top consumers in the Fabric Capacity Metrics app, or scale up the capacity.
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabriccapacitythrottled'
