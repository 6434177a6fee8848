# Percentile regressions: the last 3 days compared with the previous 11. See docs/alerts.md for
# the conditions and the study behind the thresholds.
#
# A series with no `pipeline` covers an entire workspace. Each value is computed per replica, and
# replicas are merged only in the pipeline:* rules.
groups:
  - name: fabric-percentiles
    interval: 15m
    rules:
      # Two weeks of raw buckets are too many samples for one query, so record hourly increases.
      - record: instance_pipeline:fabric_pipeline_measure_bucket:increase1h
        expr: sum by (instance, workspace, pipeline, le) (increase(fabric_pipeline_start_delay_seconds_bucket[1h]))
        labels:
          measure: start_delay

      - record: instance_pipeline:fabric_pipeline_measure_bucket:increase1h
        expr: sum by (instance, workspace, pipeline, le) (increase(fabric_pipeline_idle_share_ratio_bucket[1h]))
        labels:
          measure: idle_share

      - record: instance_pipeline:fabric_pipeline_measure_bucket:increase1h
        expr: sum by (instance, workspace, pipeline, le) (increase(fabric_pipeline_queued_duration_seconds_bucket{queue="spark",pipeline!="(none)"}[1h]))
        labels:
          measure: spark_queue

      - record: instance_pipeline:fabric_pipeline_measure_bucket:increase1h
        expr: sum by (instance, workspace, pipeline, le) (increase(fabric_pipeline_queued_duration_seconds_bucket{queue="runtime"}[1h]))
        labels:
          measure: runtime_queue

      - record: instance_pipeline:fabric_pipeline_measure_bucket:increase1h
        expr: sum without (pipeline) (instance_pipeline:fabric_pipeline_measure_bucket:increase1h{pipeline!=""})

      - record: instance_pipeline:fabric_pipeline_hc_notebooks:increase1h
        expr: |
          sum by (instance, workspace, pipeline, session) (increase(fabric_pipeline_hc_notebooks_total[1h]))
          or sum by (instance, workspace, session) (increase(fabric_pipeline_hc_notebooks_total[1h]))

      - record: instance_pipeline:fabric_pipeline_measure:p95_recent
        expr: histogram_quantile(0.95, sum_over_time(instance_pipeline:fabric_pipeline_measure_bucket:increase1h[3d])) >= 0

      - record: instance_pipeline:fabric_pipeline_measure:p95_baseline
        expr: histogram_quantile(0.95, sum_over_time(instance_pipeline:fabric_pipeline_measure_bucket:increase1h[11d] offset 3d)) >= 0

      - record: instance_pipeline:fabric_pipeline_measure:p85_recent
        expr: histogram_quantile(0.85, sum_over_time(instance_pipeline:fabric_pipeline_measure_bucket:increase1h[3d])) >= 0

      - record: instance_pipeline:fabric_pipeline_measure:p85_baseline
        expr: histogram_quantile(0.85, sum_over_time(instance_pipeline:fabric_pipeline_measure_bucket:increase1h[11d] offset 3d)) >= 0

      - record: instance_pipeline:fabric_pipeline_hc_reuse:ratio_recent
        expr: |
          sum without (session) (sum_over_time(instance_pipeline:fabric_pipeline_hc_notebooks:increase1h{session="attached"}[3d]))
          / (sum without (session) (sum_over_time(instance_pipeline:fabric_pipeline_hc_notebooks:increase1h[3d])) > 0)
        labels:
          measure: session_reuse

      - record: instance_pipeline:fabric_pipeline_hc_reuse:ratio_baseline
        expr: |
          sum without (session) (sum_over_time(instance_pipeline:fabric_pipeline_hc_notebooks:increase1h{session="attached"}[11d] offset 3d))
          / (sum without (session) (sum_over_time(instance_pipeline:fabric_pipeline_hc_notebooks:increase1h[11d] offset 3d)) > 0)
        labels:
          measure: session_reuse

      # The ratio of the recent p95 to its baseline. The p85 conditions exclude outliers and weekly
      # seasonality. The factor 72 converts an hourly mean to the observation count of 3 days.
      - record: instance_pipeline:fabric_pipeline_measure:worsening
        expr: |
          instance_pipeline:fabric_pipeline_measure:p95_recent / clamp_min(instance_pipeline:fabric_pipeline_measure:p95_baseline, 0.01) > 1.4
          and instance_pipeline:fabric_pipeline_measure:p85_recent > 1.3 * instance_pipeline:fabric_pipeline_measure:p85_baseline
          and instance_pipeline:fabric_pipeline_measure:p85_recent > 1.25 * last_over_time(instance_pipeline:fabric_pipeline_measure:p85_recent[1d] offset 7d)
          and (
            instance_pipeline:fabric_pipeline_measure:p95_recent - instance_pipeline:fabric_pipeline_measure:p95_baseline > 30
            or instance_pipeline:fabric_pipeline_measure:p95_recent{measure="idle_share"} - instance_pipeline:fabric_pipeline_measure:p95_baseline > 0.1
          )
          and 72 * max without (le) (avg_over_time(instance_pipeline:fabric_pipeline_measure_bucket:increase1h[3d])) >= 30

      # The same ratio for the share of notebooks that created a session.
      - record: instance_pipeline:fabric_pipeline_measure:worsening
        expr: |
          (1 - instance_pipeline:fabric_pipeline_hc_reuse:ratio_recent) / clamp_min(1 - instance_pipeline:fabric_pipeline_hc_reuse:ratio_baseline, 0.01)
          and instance_pipeline:fabric_pipeline_hc_reuse:ratio_recent < instance_pipeline:fabric_pipeline_hc_reuse:ratio_baseline - 0.25
          and instance_pipeline:fabric_pipeline_hc_reuse:ratio_recent < last_over_time(instance_pipeline:fabric_pipeline_hc_reuse:ratio_recent[1d] offset 7d) - 0.25
          and ignoring (measure) 72 * sum without (session) (avg_over_time(instance_pipeline:fabric_pipeline_hc_notebooks:increase1h[3d])) >= 30
        labels:
          measure: session_reuse

      # One run can produce many observations, so at least 30 runs are also required.
      - record: pipeline:fabric_pipeline_measure:worsening
        expr: |
          max without (instance) (
            instance_pipeline:fabric_pipeline_measure:worsening{pipeline!="(other)"}
            unless on (instance, workspace, pipeline) (
              sum by (instance, workspace, pipeline) (increase(fabric_pipeline_runs_total{status=~"completed|failed"}[3d])) < 30
              or sum by (instance, workspace) (increase(fabric_pipeline_runs_total{status=~"completed|failed"}[3d])) < 30
            )
            unless on (instance, workspace) max_over_time(fabric_exporter_catching_up[1h]) == 1
          )

      # Opens for the measure with the highest ratio, unless another alert suppresses it. Closes after
      # 1 day without a `worsening` sample.
      - record: pipeline:fabric_pipeline_measure:regressed
        expr: |
          (
            last_over_time(pipeline:fabric_pipeline_measure:regressed[20m])
            and on (workspace, pipeline, measure) last_over_time(pipeline:fabric_pipeline_measure:worsening[1d])
          )
          or on (workspace, pipeline) (
            topk by (workspace, pipeline) (1,
              group without (instance, pod, replica, shard, workspace_id, pipeline_id, capacity_id, run_source) (
                fabric_pipeline_info or fabric_workspace_info
              )
            )
            * on (workspace, pipeline) group_left (measure) topk by (workspace, pipeline) (1,
              pipeline:fabric_pipeline_measure:worsening
              unless on (workspace, pipeline) last_over_time(fabric_pipeline_regression[3d]) == 1
              unless on (workspace, pipeline) group by (workspace) (
                last_over_time(pipeline:fabric_pipeline_measure:worsening{pipeline!=""}[1d])
                or last_over_time(fabric_pipeline_regression{measure!="duration"}[3d]) == 1
              )
              unless (
                pipeline:fabric_pipeline_measure:worsening{measure=~"start_delay|spark_queue|runtime_queue"}
                and on (workspace) last_over_time(workspace:fabric_capacity_throttled:info[3d])
              )
            )
          )

  - name: fabric-percentile-alerts
    interval: 1m
    rules:
      - alert: FabricStartDelayP95Regression
        expr: |
          last_over_time(pipeline:fabric_pipeline_measure:regressed{measure="start_delay"}[20m])
          and on (workspace, pipeline) pipeline:fabric_pipeline_deadline:info
        labels:
          severity: warning
        annotations: &start_delay
          summary: "Runs of {{ with $labels.pipeline }}{{ . }} in {{ end }}{{ $labels.workspace }} are starting later"
          description: >-
            {{ $series := printf "workspace=%q,pipeline=%q,measure=%q" $labels.workspace $labels.pipeline $labels.measure -}}
            The p95 of the start delay is about
            {{ range printf "round(max(last_over_time(instance_pipeline:fabric_pipeline_measure:p95_recent{%s}[20m])))" $series | query }}{{ humanizeDuration .Value }}{{ end }}
            in the last 3 days, compared with
            {{ range printf "round(max(last_over_time(instance_pipeline:fabric_pipeline_measure:p95_baseline{%s}[20m])))" $series | query }}{{ humanizeDuration .Value }}{{ end }}
            in the previous 11 days. The start_delay layer grew. Run `fabric-latency-exporter explain` on a late run.
          page_url: &page >-
            {{ range printf "topk(1, workspace:fabric_exporter_url:info{workspace=%q}) or on () fabric:exporter_url:info" $labels.workspace | query }}{{ .Labels.url }}{{ end -}}
            /{{ with $labels.pipeline }}pipeline?workspace={{ urlquery $labels.workspace }}&pipeline={{ urlquery . }}{{ end }}
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricstartdelayp95regression'

      - alert: FabricStartDelayP95Regression
        expr: |
          last_over_time(pipeline:fabric_pipeline_measure:regressed{measure="start_delay"}[20m])
          unless on (workspace, pipeline) pipeline:fabric_pipeline_deadline:info
        labels:
          severity: info
        annotations: *start_delay

      - alert: FabricIdleShareP95Regression
        expr: |
          last_over_time(pipeline:fabric_pipeline_measure:regressed{measure="idle_share"}[20m])
          and on (workspace, pipeline) pipeline:fabric_pipeline_deadline:info
        labels:
          severity: warning
        annotations: &idle_share
          summary: "Runs of {{ with $labels.pipeline }}{{ . }} in {{ end }}{{ $labels.workspace }} are idle for longer"
          description: >-
            {{ $series := printf "workspace=%q,pipeline=%q,measure=%q" $labels.workspace $labels.pipeline $labels.measure -}}
            The p95 of the idle share is about
            {{ range printf "round(max(last_over_time(instance_pipeline:fabric_pipeline_measure:p95_recent{%s}[20m])), 0.01)" $series | query }}{{ humanizePercentage .Value }}{{ end }}
            in the last 3 days, compared with
            {{ range printf "round(max(last_over_time(instance_pipeline:fabric_pipeline_measure:p95_baseline{%s}[20m])), 0.01)" $series | query }}{{ humanizePercentage .Value }}{{ end }}
            in the previous 11 days. The idle layer grew. Open a recent run and find the longest gaps between activities.
          page_url: *page
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricidlesharep95regression'

      - alert: FabricIdleShareP95Regression
        expr: |
          last_over_time(pipeline:fabric_pipeline_measure:regressed{measure="idle_share"}[20m])
          unless on (workspace, pipeline) pipeline:fabric_pipeline_deadline:info
        labels:
          severity: info
        annotations: *idle_share

      - alert: FabricQueueP95Regression
        expr: |
          last_over_time(pipeline:fabric_pipeline_measure:regressed{measure=~"spark_queue|runtime_queue"}[20m])
          and on (workspace, pipeline) pipeline:fabric_pipeline_deadline:info
        labels:
          severity: warning
        annotations: &queue
          summary: "Runs of {{ with $labels.pipeline }}{{ . }} in {{ end }}{{ $labels.workspace }} are queueing for longer"
          description: >-
            {{ $series := printf "workspace=%q,pipeline=%q,measure=%q" $labels.workspace $labels.pipeline $labels.measure -}}
            The p95 of the time in the {{ if eq $labels.measure "spark_queue" }}Spark{{ else }}integration runtime{{ end }} queue is about
            {{ range printf "round(max(last_over_time(instance_pipeline:fabric_pipeline_measure:p95_recent{%s}[20m])))" $series | query }}{{ humanizeDuration .Value }}{{ end }}
            in the last 3 days, compared with
            {{ range printf "round(max(last_over_time(instance_pipeline:fabric_pipeline_measure:p95_baseline{%s}[20m])))" $series | query }}{{ humanizeDuration .Value }}{{ end }}
            in the previous 11 days. The queued layer grew. Check which other jobs run at the same time.
          page_url: *page
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricqueuep95regression'

      - alert: FabricQueueP95Regression
        expr: |
          last_over_time(pipeline:fabric_pipeline_measure:regressed{measure=~"spark_queue|runtime_queue"}[20m])
          unless on (workspace, pipeline) pipeline:fabric_pipeline_deadline:info
        labels:
          severity: info
        annotations: *queue

      - alert: FabricSessionReuseFell
        expr: |
          last_over_time(pipeline:fabric_pipeline_measure:regressed{measure="session_reuse"}[20m])
          and on (workspace, pipeline) pipeline:fabric_pipeline_deadline:info
        labels:
          severity: warning
        annotations: &reuse
          summary: "Notebooks of {{ with $labels.pipeline }}{{ . }} in {{ end }}{{ $labels.workspace }} are sharing fewer Spark sessions"
          description: >-
            {{ $series := printf "workspace=%q,pipeline=%q,measure=%q" $labels.workspace $labels.pipeline $labels.measure -}}
            The share of notebooks that attached to a session is about
            {{ range printf "round(max(last_over_time(instance_pipeline:fabric_pipeline_hc_reuse:ratio_recent{%s}[20m])), 0.01)" $series | query }}{{ humanizePercentage .Value }}{{ end }}
            in the last 3 days, compared with
            {{ range printf "round(max(last_over_time(instance_pipeline:fabric_pipeline_hc_reuse:ratio_baseline{%s}[20m])), 0.01)" $series | query }}{{ humanizePercentage .Value }}{{ end }}
            in the previous 11 days. Each new session adds to the startup layer. Check the notebooks' session tags and Spark settings.
          page_url: *page
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricsessionreusefell'

      - alert: FabricSessionReuseFell
        expr: |
          last_over_time(pipeline:fabric_pipeline_measure:regressed{measure="session_reuse"}[20m])
          unless on (workspace, pipeline) pipeline:fabric_pipeline_deadline:info
        labels:
          severity: info
        annotations: *reuse
