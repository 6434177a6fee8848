# Exporter health alerts, and the base URLs for alert links. See docs/alerts.md.
groups:
  - name: fabric-links
    interval: 1m
    rules:
      # --web.external-url, or else the scrape address.
      - record: instance:fabric_exporter_url:info
        expr: |
          group by (instance, url) (
            fabric_exporter_web_info
            or on (instance) label_replace(fabric_exporter_build_info, "url", "http://$1", "instance", "(.+)")
          )

      # The URL of the shard that serves each workspace.
      - record: workspace:fabric_exporter_url:info
        expr: |
          group by (workspace, url) (
            group by (instance, workspace) (fabric_workspace_info)
            * on (instance) group_left (url) instance:fabric_exporter_url:info
          )

      # The URL of any running exporter, or else the last known URL.
      - record: fabric:exporter_url:info
        expr: |
          topk(1,
            group by (url) (instance:fabric_exporter_url:info)
            or on () last_over_time(fabric:exporter_url:info[1h])
          )

  - name: fabric-exporter
    interval: 1m
    rules:
      # Targets of the default job, and any other target that has exposed fabric_exporter_build_info.
      - record: instance:fabric_exporter_target:up
        expr: |
          up{job="fabric-latency-exporter"}
          or up and on (job, instance) (fabric_exporter_build_info or last_over_time(instance:fabric_exporter_target:up[1h]))

      # Over half of the scrapes fail, or the target was removed and no other exporter has its deadlines.
      - record: instance:fabric_exporter_down:info
        expr: |
          group by (instance) (
            (avg_over_time(instance:fabric_exporter_target:up[5m]) < 0.5 and instance:fabric_exporter_target:up)
            or (
              instance_deadline:fabric_pipeline_deadline_urgent_from:remembered > 0
              unless on (instance) fabric_exporter_build_info
              unless on (instance) instance:fabric_exporter_target:up
            )
          )

      # Each replica's most severe fault: `or on (instance)` keeps the first match.
      - record: instance:fabric_exporter_trouble:info
        expr: |
          label_replace(group by (instance) (fabric_exporter_ledger_up == 0), "reason", "ledger", "", "")
          or on (instance) label_replace(
            group by (instance) (
              fabric_exporter_discovery_up == 0
              or avg by (instance) (fabric_exporter_source_up{source="runs"}) < 0.5
            ), "reason", "blind", "", "")
          or on (instance) label_replace(
            group by (instance) (rate(fabric_exporter_throttled_seconds_total[15m]) > 0.25),
            "reason", "throttled", "", "")

      # A source that no replica can read.
      - record: workspace_source:fabric_exporter_source_down:info
        expr: group by (workspace, source) (max by (workspace, source) (fabric_exporter_source_up) == 0)

      # Workspaces whose secondary alerts are suppressed by a paused capacity or by an alert below.
      - record: workspace:fabric_exporter_trouble:info
        expr: |
          group by (workspace) (
            workspace_source:fabric_exporter_source_down:info{source="runs"}
            or (fabric_workspace_info and on (instance) instance:fabric_exporter_trouble:info)
            or fabric_workspace_capacity_paused == 1
          )

      - record: workspace:fabric_exporter_source_down:unexplained
        expr: |
          group without (instance, pod, replica, shard, workspace_id, capacity_id, run_source) (
            fabric_workspace_info unless on (instance) last_over_time(instance:fabric_exporter_trouble:info[5m])
          )
          and on (workspace) workspace_source:fabric_exporter_source_down:info

      # The history backlog is excluded, unless the workspace has been catching up for 12 hours.
      - record: workspace:fabric_exporter_behind:info
        expr: |
          group by (workspace) (
            min by (workspace) (fabric_exporter_backlog_runs - fabric_exporter_history_backlog_runs) > 50
            or min by (workspace) (min_over_time(fabric_exporter_catching_up[12h]) and fabric_exporter_catching_up offset 12h) == 1
          )
          unless on (workspace) workspace:fabric_exporter_trouble:info
          unless on (workspace) workspace_source:fabric_exporter_source_down:info

      - alert: FabricExporterDown
        expr: |
          count(instance:fabric_exporter_down:info)
          or on () count(absent(instance:fabric_exporter_target:up))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A Fabric latency exporter is down
          description: >-
            {{ with query "instance:fabric_exporter_down:info" -}}
            Prometheus cannot scrape{{ range sortByLabel "instance" . }} {{ .Labels.instance }}{{ end }}.
            {{- else }}Prometheus has no target in the job fabric-latency-exporter.{{ end }}
            Check the last line of the exporter's log, and the Targets page in Prometheus.
            A deadline that no other replica monitors raises a critical alert when its next run is required.
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricexporterdown'

      # In the alerts below, the 5m range keeps an alert active across a restart.
      - alert: FabricExporterLedgerFailing
        expr: count(last_over_time(instance:fabric_exporter_trouble:info{reason="ledger"}[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A Fabric latency exporter cannot read or write its ledger
          description: >-
            Ledger reads or writes fail on
            {{- range query "last_over_time(instance:fabric_exporter_trouble:info{reason='ledger'}[5m])" | sortByLabel "instance" }} {{ .Labels.instance }}{{ end }},
            so new runs are not counted there. Check the free space at storage.path, and the SQLite error in the log.
          page_url: &front_page '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/'
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricexporterledgerfailing'

      - alert: FabricExporterBlind
        expr: count(last_over_time(instance:fabric_exporter_trouble:info{reason="blind"}[5m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A Fabric latency exporter cannot read Fabric
          description: >-
            Requests for the workspace list, or for the runs of most workspaces, fail on
            {{- range query "last_over_time(instance:fabric_exporter_trouble:info{reason='blind'}[5m])" | sortByLabel "instance" }} {{ .Labels.instance }}{{ end }}.
            The status of the pipelines is unknown. Run `fabric-latency-exporter check` to test the credentials and the network, and check for a Fabric outage.
          page_url: *front_page
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricexporterblind'

      - alert: FabricExporterThrottled
        expr: count(last_over_time(instance:fabric_exporter_trouble:info{reason="throttled"}[5m]))
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Fabric is throttling a latency exporter
          description: >-
            Fabric's rate limit blocked the exporter for
            {{ range query "max(rate(fabric_exporter_throttled_seconds_total[15m]))" }}{{ humanizePercentage .Value }}{{ else }}over 25%{{ end }}
            of the last 15 minutes. Give the exporter a dedicated identity, or lower fabric.requests_per_minute.
          page_url: *front_page
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricexporterthrottled'

      - alert: FabricExporterSourceDown
        expr: last_over_time(workspace:fabric_exporter_source_down:unexplained[5m])
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "The exporter cannot read a data source in workspace {{ $labels.workspace }}"
          description: >-
            No replica can read these sources:
            {{- range printf "last_over_time(workspace_source:fabric_exporter_source_down:info{workspace=%q}[5m])" $labels.workspace | query | sortByLabel "source" }} {{ .Labels.source }}{{ end }}.
            Open the exporter's front page for the error and the fix.
          page_url: '{{ range printf "topk(1, workspace:fabric_exporter_url:info{workspace=%q}) or on () fabric:exporter_url:info" $labels.workspace | query }}{{ .Labels.url }}{{ end }}/'
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricexportersourcedown'

      - alert: FabricExporterBehind
        expr: count(last_over_time(workspace:fabric_exporter_behind:info[5m]))
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The Fabric latency exporter has a backlog of runs
          description: >-
            Workspaces with a backlog for over 1 hour: {{ $value }}.
            {{- range query "topk(1, min by (workspace) (fabric_exporter_backlog_runs - fabric_exporter_history_backlog_runs)) > 0" }}
            In {{ .Labels.workspace }}, {{ .Value }} new runs are waiting for their activity details.{{ end }}
            No regression alert opens there until the backlog is processed. Run `fabric-latency-exporter check` to compare the request rate with the quota.
          page_url: *front_page
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricexporterbehind'

      - alert: FabricExporterConfigRejected
        expr: count(fabric_exporter_config_last_reload_successful == 0)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A Fabric latency exporter rejected its new config
          description: The exporter still uses its previous config, and will fail to restart. Run it with --config.check, fix each error, and reload.
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricexporterconfigrejected'
