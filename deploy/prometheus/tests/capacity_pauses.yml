# A paused capacity fires no alert itself. A critical alert during a pause mentions it.
rule_files: [../deadlines.yml, ../exporter.yml]
evaluation_interval: 1m
group_eval_order: [fabric-links, fabric-deadlines, fabric-exporter]

tests:
  - name: Completed run whose check waits for a paused capacity fires no alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="a",version="1"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance"}', values: 1x39}
      - {series: 'fabric_workspace_capacity_paused{instance="a",workspace="Finance"}', values: 1x39}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",state="unknown"}', values: 1x39}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00"}', values: 86400x39}
    promql_expr_test:
      - {eval_time: 39m, expr: 'last_over_time(ALERTS{alertstate="firing"}[39m])', exp_samples: []}

  - name: Completed run with a child on another paused capacity fires no alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="a",version="1"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance"}', values: 1x39}
      - {series: 'fabric_workspace_capacity_paused{instance="a",workspace="Finance"}', values: 0x39}
      - {series: 'fabric_pipeline_deadline_due_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00"}', values: 3600x39}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",state="unknown"}', values: 1x39}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00"}', values: 86400x39}
    promql_expr_test:
      - {eval_time: 39m, expr: 'last_over_time(ALERTS{alertstate="firing"}[39m])', exp_samples: []}

  - name: Overdue run during a pause fires a critical alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="a",version="1"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance"}', values: 1x39}
      - {series: 'fabric_workspace_capacity_paused{instance="a",workspace="Finance"}', values: 1x39}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",state="not_started"}', values: 1x39}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00"}', values: 60x39}
    alert_rule_test:
      - eval_time: 10m
        alertname: FabricDeadlineInDanger
        exp_alerts:
          - exp_labels: {workspace: Finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: load in Finance has missed or may miss its deadline (06:00)
              description: 'The run has not started. The workspace''s capacity is paused: resume it. Open the pipeline page for the run and its cause.'
              page_url: http://a/pipeline?workspace=Finance&pipeline=load
              runbook_url: http://a/runbooks#fabricdeadlineindanger

  - name: Run last observed in progress before a pause fires a critical alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="a",version="1"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance"}', values: 1x39}
      - {series: 'fabric_workspace_capacity_paused{instance="a",workspace="Finance"}', values: 1x39}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",state="unknown"}', values: 1x39}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00"}', values: 60x39}
    alert_rule_test:
      - eval_time: 10m
        alertname: FabricDeadlineBlind
        exp_alerts:
          - exp_labels: {workspace: Finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: No exporter can evaluate the deadline (06:00) of load in Finance
              description: The workspace's capacity is paused, and no completed run was observed before the pause. A run is required now or within 1 hour, and its status is unknown. Check the run in Fabric's Monitor hub.
              page_url: http://a/pipeline?workspace=Finance&pipeline=load
              runbook_url: http://a/runbooks#fabricdeadlineblind
