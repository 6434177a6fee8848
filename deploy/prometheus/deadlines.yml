# Deadline alerts. At most one of the four fires for a deadline at a time. See docs/alerts.md.
#
# `without (instance, pod, replica, shard)` merges replicas and keeps the workspace's own labels.
groups:
  - name: fabric-deadlines
    interval: 1m
    rules:
      # The current state, from each replica whose snapshot is at most 300 s old.
      - record: instance_deadline:fabric_pipeline_deadline_state:current
        expr: |
          fabric_pipeline_deadline_state == 1
          unless on (instance) time() - fabric_exporter_snapshot_timestamp_seconds > 300

      # 1 in a state that alerts, else 0; absent while no replica can evaluate the deadline.
      - record: deadline:fabric_pipeline_deadline_danger:judged
        expr: |
          max without (instance, pod, replica, shard, state) (
            instance_deadline:fabric_pipeline_deadline_state:current{state=~"not_started|failed|at_risk|missed"}
            or 0 * instance_deadline:fabric_pipeline_deadline_state:current{state!~"unknown|misconfigured"}
          )

      # The next two rules read each other, so the last `urgent_from` of an exporter is retained while
      # it is down. A value of 0 clears it, once a running exporter supersedes or removes the deadline.
      - record: instance_deadline:fabric_pipeline_deadline_urgent_from:previous
        expr: last_over_time(instance_deadline:fabric_pipeline_deadline_urgent_from:remembered[7d]) > 0

      - record: instance_deadline:fabric_pipeline_deadline_urgent_from:remembered
        expr: |
          fabric_pipeline_deadline_urgent_from_timestamp_seconds
          or (
            instance_deadline:fabric_pipeline_deadline_urgent_from:previous
            unless on (instance) fabric_exporter_build_info
            unless on (workspace, pipeline, deadline) deadline:fabric_pipeline_deadline_danger:judged
            unless on (workspace, pipeline, deadline) (
              instance_deadline:fabric_pipeline_deadline_urgent_from:previous
              and on (workspace) fabric_workspace_info
              unless on (workspace, pipeline, deadline) fabric_pipeline_deadline_state
            )
          )
          or 0 * instance_deadline:fabric_pipeline_deadline_urgent_from:previous

      # An unmet window is open, or is due within 1 hour. The latest value among replicas is used.
      - record: deadline:fabric_pipeline_deadline_urgent_from:passed
        expr: |
          max without (instance, pod, replica, shard) (
            instance_deadline:fabric_pipeline_deadline_urgent_from:remembered > 0
          ) <= time()

      # Retains the last value while the state is unknown, so an open alert neither resolves nor refires.
      - record: deadline:fabric_pipeline_deadline_danger:held
        expr: |
          deadline:fabric_pipeline_deadline_danger:judged
          or on (workspace, pipeline, deadline) (
            last_over_time(deadline:fabric_pipeline_deadline_danger:held[1h])
            and on (workspace, pipeline, deadline) deadline:fabric_pipeline_deadline_urgent_from:passed
          )

      - record: deadline:fabric_pipeline_deadline_danger:max5m
        expr: max_over_time(deadline:fabric_pipeline_deadline_danger:held[5m]) == 1

      - record: deadline:fabric_pipeline_deadline_blind:urgent
        expr: |
          deadline:fabric_pipeline_deadline_urgent_from:passed
          unless on (workspace, pipeline, deadline) last_over_time(deadline:fabric_pipeline_deadline_danger:judged[3m])
          unless on (workspace, pipeline, deadline) deadline:fabric_pipeline_deadline_danger:max5m

      # Unknown or misconfigured in every replica, and not yet urgent.
      - record: deadline:fabric_pipeline_deadline_state:unjudged
        expr: |
          max without (instance, pod, replica, shard) (
            last_over_time(instance_deadline:fabric_pipeline_deadline_state:current{state=~"unknown|misconfigured"}[5m])
          )
          unless on (workspace, pipeline, deadline) deadline:fabric_pipeline_deadline_danger:judged
          unless on (workspace, pipeline, deadline) deadline:fabric_pipeline_deadline_danger:max5m
          unless on (workspace, pipeline, deadline) deadline:fabric_pipeline_deadline_blind:urgent

      - alert: FabricDeadlineInDanger
        expr: deadline:fabric_pipeline_deadline_danger:max5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pipeline }} in {{ $labels.workspace }} has missed or may miss its deadline ({{ $labels.deadline }})"
          description: >-
            {{ $pipeline := printf "workspace=%q,pipeline=%q" $labels.workspace $labels.pipeline -}}
            {{ $deadline := printf "%s,deadline=%q" $pipeline $labels.deadline -}}
            {{ range printf "topk(1, fabric_pipeline_deadline_state{%s,state=~'not_started|failed|at_risk|missed'} == 1) or on () topk(1, fabric_pipeline_deadline_state{%s} == 1)" $deadline $deadline | query -}}
            {{ if eq .Labels.state "not_started" }}The run has not started.
            {{- else if eq .Labels.state "failed" }}The last run failed or was cancelled.
            {{- else if eq .Labels.state "at_risk" }}The run is predicted to finish after the deadline.
            {{- else if eq .Labels.state "missed" }}The deadline has passed with no completed run.
            {{- else }}The deadline was at risk or missed, and its state is now {{ .Labels.state }}.{{ end -}}
            {{ else }}The deadline was at risk or missed at the exporter's last successful scrape.{{ end -}}
            {{ if printf "fabric_workspace_capacity_paused{workspace=%q} == 1" $labels.workspace | query }} The workspace's capacity is paused: resume it.{{ end -}}
            {{ range printf "ceil(min(fabric_pipeline_deadline_due_timestamp_seconds{%s}) - time()) > 0" $deadline | query }} The deadline is in {{ humanizeDuration .Value }}.{{ end -}}
            {{ range printf "floor(time() - min(fabric_pipeline_deadline_due_timestamp_seconds{%s})) >= 0" $deadline | query }} The deadline was {{ humanizeDuration .Value }} ago.{{ end -}}
            {{ range printf "round(max(fabric_pipeline_deadline_predicted_finish_timestamp_seconds{%s} - fabric_pipeline_deadline_due_timestamp_seconds{%s})) > 0" $deadline $deadline | query }} The predicted finish is {{ humanizeDuration .Value }} late.{{ end -}}
            {{ range printf "floor(time() - min(fabric_pipeline_running_since_timestamp_seconds{%s}))" $pipeline | query }} A run has been in progress for {{ humanizeDuration .Value }}.{{ end -}}
            {{ range printf "topk(1, fabric_pipeline_regression{%s,layer!=''})" $pipeline | query }} In recent runs the {{ .Labels.layer }} layer grew most.{{ end }}
            Open the pipeline page for the run and its cause.
          page_url: &pipeline_page >-
            {{ range printf "topk(1, workspace:fabric_exporter_url:info{workspace=%q}) or on () fabric:exporter_url:info" $labels.workspace | query }}{{ .Labels.url }}{{ end -}}
            /pipeline?workspace={{ urlquery $labels.workspace }}&pipeline={{ urlquery $labels.pipeline }}
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricdeadlineindanger'

      - alert: FabricDeadlineBlind
        expr: deadline:fabric_pipeline_deadline_blind:urgent
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No exporter can evaluate the deadline ({{ $labels.deadline }}) of {{ $labels.pipeline }} in {{ $labels.workspace }}"
          description: >-
            {{ range printf "topk(1, instance_deadline:fabric_pipeline_deadline_state:current{workspace=%q,pipeline=%q,deadline=%q})" $labels.workspace $labels.pipeline $labels.deadline | query -}}
            {{ if eq .Labels.state "misconfigured" }}The deadline is misconfigured: the pipeline does not exist, or no schedule starts it in time.
            {{- else if printf "fabric_workspace_capacity_paused{workspace=%q} == 1" $labels.workspace | query }}The workspace's capacity is paused, and no completed run was observed before the pause.
            {{- else }}The exporter cannot read this pipeline from Fabric.{{ end -}}
            {{ else }}No exporter reports a current state for this deadline.{{ end }}
            A run is required now or within 1 hour, and its status is unknown. Check the run in Fabric's Monitor hub.
          page_url: *pipeline_page
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricdeadlineblind'

      - alert: FabricDeadlineMisconfigured
        expr: max without (state) (deadline:fabric_pipeline_deadline_state:unjudged{state="misconfigured"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The deadline ({{ $labels.deadline }}) of {{ $labels.pipeline }} in {{ $labels.workspace }} is misconfigured"
          description: >-
            The pipeline does not exist, or its schedule is disabled, expired, deleted or later than the deadline.
            Run `fabric-latency-exporter check` for the cause. A critical alert fires when the next run is required.
          page_url: *pipeline_page
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricdeadlinemisconfigured'

      # `urgent_from` is after the due time only if a run completed and its check waits for a paused capacity.
      - alert: FabricDeadlineUnknown
        expr: |
          max without (state) (
            deadline:fabric_pipeline_deadline_state:unjudged{state="unknown"}
            unless ignoring (state) deadline:fabric_pipeline_deadline_state:unjudged{state="misconfigured"}
          )
          unless on (workspace) workspace:fabric_exporter_trouble:info
          unless on (workspace, pipeline, deadline) (
            fabric_pipeline_deadline_urgent_from_timestamp_seconds > fabric_pipeline_deadline_due_timestamp_seconds
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The deadline ({{ $labels.deadline }}) of {{ $labels.pipeline }} in {{ $labels.workspace }} cannot be evaluated"
          description: >-
            The exporter's data for this pipeline is stale, although it can read the rest of the workspace. Open the pipeline page for the error.
            A critical alert fires when the next run is required.
          page_url: *pipeline_page
          runbook_url: '{{ range query "fabric:exporter_url:info" }}{{ .Labels.url }}{{ end }}/runbooks#fabricdeadlineunknown'
