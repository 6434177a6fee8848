# Run with `promtool test rules deploy/prometheus/tests/*.yml`.
#
# The query on ALERTS_FOR_STATE counts how many times each alert has opened.
rule_files: [../deadlines.yml, ../exporter.yml, ../regressions.yml]
evaluation_interval: 1m
group_eval_order: [fabric-links, fabric-deadlines, fabric-exporter, fabric-regressions]

tests:
  - name: Transitions between danger states fire one alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x89}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x89}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x89}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x89}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="waiting"}', values: 1x9 0x9 0x2 0x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="not_started"}', values: 0x9 1x9 0x2 0x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 0x9 0x9 1x2 0x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="failed"}', values: 0x9 0x9 0x2 1x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="at_risk"}', values: 0x9 0x9 0x2 0x6 1x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="missed"}', values: 0x9 0x9 0x2 0x6 0x29 1x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="late"}', values: 0x9 0x9 0x2 0x6 0x29 0x9 1x19}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x69 86460x19}
      - {series: 'fabric_pipeline_deadline_due_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x89}
      - {series: 'fabric_pipeline_deadline_predicted_finish_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: _x30 4200x29 stale}
      - {series: 'fabric_pipeline_running_since_timestamp_seconds{instance="a",workspace="Finance",pipeline="load"}', values: _x30 1800x39 stale}
    alert_rule_test: &incident_alerts
      - {eval_time: 9m, alertname: FabricDeadlineInDanger, exp_alerts: []}
      - {eval_time: 9m, alertname: FabricDeadlineBlind, exp_alerts: []}
      - {eval_time: 9m, alertname: FabricDeadlineMisconfigured, exp_alerts: []}
      - {eval_time: 9m, alertname: FabricDeadlineUnknown, exp_alerts: []}
      - eval_time: 10m
        alertname: FabricDeadlineInDanger
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: load in Finance has missed or may miss its deadline (06:00)
              description: The run has not started. The deadline is in 50m 0s. Open the pipeline page for the run and its cause.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineindanger
      - eval_time: 25m
        alertname: FabricDeadlineInDanger
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: load in Finance has missed or may miss its deadline (06:00)
              description: The last run failed or was cancelled. The deadline is in 35m 0s. Open the pipeline page for the run and its cause.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineindanger
      - eval_time: 40m
        alertname: FabricDeadlineInDanger
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: load in Finance has missed or may miss its deadline (06:00)
              description: The run is predicted to finish after the deadline. The deadline is in 20m 0s. The predicted finish is 10m 0s late. A run has been in progress for 10m 0s. Open the pipeline page for the run and its cause.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineindanger
      - eval_time: 65m
        alertname: FabricDeadlineInDanger
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: load in Finance has missed or may miss its deadline (06:00)
              description: The deadline has passed with no completed run. The deadline was 5m 0s ago. A run has been in progress for 35m 0s. Open the pipeline page for the run and its cause.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineindanger
      - {eval_time: 76m, alertname: FabricDeadlineInDanger, exp_alerts: []}
    promql_expr_test: &incident_queries
      - eval_time: 89m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[89m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[89m]))
        exp_samples:
          - {labels: '{alertname="FabricDeadlineInDanger"}', value: 1}

  - name: Transitions between danger states fire one alert, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x89}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x89}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x89}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x89}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="waiting"}', values: 1x9 0x9 0x2 0x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="not_started"}', values: 0x9 1x9 0x2 0x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 0x9 0x9 1x2 0x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="failed"}', values: 0x9 0x9 0x2 1x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="at_risk"}', values: 0x9 0x9 0x2 0x6 1x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="missed"}', values: 0x9 0x9 0x2 0x6 0x29 1x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="late"}', values: 0x9 0x9 0x2 0x6 0x29 0x9 1x19}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x69 86460x19}
      - {series: 'fabric_pipeline_deadline_due_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x89}
      - {series: 'fabric_pipeline_deadline_predicted_finish_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: _x30 4200x29 stale}
      - {series: 'fabric_pipeline_running_since_timestamp_seconds{instance="a",workspace="Finance",pipeline="load"}', values: _x30 1800x39 stale}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x89}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x89}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x89}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x89}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="waiting"}', values: 1x9 0x9 0x2 0x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="not_started"}', values: 0x9 1x9 0x2 0x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 0x9 0x9 1x2 0x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="failed"}', values: 0x9 0x9 0x2 1x6 0x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="at_risk"}', values: 0x9 0x9 0x2 0x6 1x29 0x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="missed"}', values: 0x9 0x9 0x2 0x6 0x29 1x9 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="late"}', values: 0x9 0x9 0x2 0x6 0x29 0x9 1x19}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x69 86460x19}
      - {series: 'fabric_pipeline_deadline_due_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x89}
      - {series: 'fabric_pipeline_deadline_predicted_finish_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: _x30 4200x29 stale}
      - {series: 'fabric_pipeline_running_since_timestamp_seconds{instance="b",workspace="Finance",pipeline="load"}', values: _x30 1800x39 stale}
    alert_rule_test: *incident_alerts
    promql_expr_test: *incident_queries

  - name: Healthy run and exporter restart fire no alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x19 0x2 1x36}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x19 stale _x2 1x36}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x19 stale _x2 1x36}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x19 stale _x2 1x36}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="waiting"}', values: 1x9 0x9 stale _x2 0x16 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 0x9 1x9 stale _x2 1x16 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 0x9 0x9 stale _x2 0x16 1x19}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 600x19 stale _x2 600x16 87000x19}
    promql_expr_test: &healthy_queries
      - eval_time: 59m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[59m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[59m]))
        exp_samples: []

  - name: Healthy run and exporter restart fire no alert, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x19 0x2 1x36}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x19 stale _x2 1x36}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x19 stale _x2 1x36}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x19 stale _x2 1x36}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="waiting"}', values: 1x9 0x9 stale _x2 0x16 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 0x9 1x9 stale _x2 1x16 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 0x9 0x9 stale _x2 0x16 1x19}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 600x19 stale _x2 600x16 87000x19}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x19 0x2 1x36}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x19 stale _x2 1x36}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x19 stale _x2 1x36}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x19 stale _x2 1x36}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="waiting"}', values: 1x9 0x9 stale _x2 0x16 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 0x9 1x9 stale _x2 1x16 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 0x9 0x9 stale _x2 0x16 1x19}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 600x19 stale _x2 600x16 87000x19}
    promql_expr_test: *healthy_queries

  - name: Danger alert stays open across a restart, 1h of unknown state and 1h of downtime
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x1 1x67 0x59 1x19}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x1 1x67 stale _x59 1x19}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x1 1x67 stale _x59 1x19}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x1 1x67 stale _x59 1x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="failed"}', values: 1x9 stale _x1 1x7 0x59 stale _x59 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 0x9 stale _x1 0x7 1x59 stale _x59 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="late"}', values: 0x9 stale _x1 0x7 0x59 stale _x59 1x19}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 1x9 stale _x1 1x67 stale _x59 86400x19}
    alert_rule_test: &held_alerts
      - eval_time: 70m
        alertname: FabricDeadlineInDanger
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: load in Finance has missed or may miss its deadline (06:00)
              description: The deadline was at risk or missed, and its state is now unknown. Open the pipeline page for the run and its cause.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineindanger
      - eval_time: 130m
        alertname: FabricDeadlineInDanger
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: load in Finance has missed or may miss its deadline (06:00)
              description: The deadline was at risk or missed at the exporter's last successful scrape. Open the pipeline page for the run and its cause.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineindanger
    promql_expr_test: &held_queries
      - eval_time: 150m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 159m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[159m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[159m]))
        exp_samples:
          - {labels: '{alertname="FabricDeadlineInDanger"}', value: 1}
          - {labels: '{alertname="FabricExporterDown"}', value: 1}

  - name: Danger alert stays open across a restart, 1h of unknown state and 1h of downtime, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x1 1x67 0x59 1x19}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x1 1x67 stale _x59 1x19}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x1 1x67 stale _x59 1x19}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x1 1x67 stale _x59 1x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="failed"}', values: 1x9 stale _x1 1x7 0x59 stale _x59 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 0x9 stale _x1 0x7 1x59 stale _x59 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="late"}', values: 0x9 stale _x1 0x7 0x59 stale _x59 1x19}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 1x9 stale _x1 1x67 stale _x59 86400x19}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x9 0x1 1x67 0x59 1x19}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x9 stale _x1 1x67 stale _x59 1x19}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x9 stale _x1 1x67 stale _x59 1x19}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x1 1x67 stale _x59 1x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="failed"}', values: 1x9 stale _x1 1x7 0x59 stale _x59 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 0x9 stale _x1 0x7 1x59 stale _x59 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="late"}', values: 0x9 stale _x1 0x7 0x59 stale _x59 1x19}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 1x9 stale _x1 1x67 stale _x59 86400x19}
    alert_rule_test: *held_alerts
    promql_expr_test: *held_queries

  - name: Unknown state fires a warning, then FabricDeadlineBlind instead of a missed deadline
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x129}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x129}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x129}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x129}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 1x119 0x9}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="late"}', values: 0x119 1x9}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x119 90000x9}
    alert_rule_test: &unknown_alerts
      - {eval_time: 14m, alertname: FabricDeadlineUnknown, exp_alerts: []}
      - eval_time: 30m
        alertname: FabricDeadlineUnknown
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: warning}
            exp_annotations:
              summary: The deadline (06:00) of load in Finance cannot be evaluated
              description: The exporter's data for this pipeline is stale, although it can read the rest of the workspace. Open the pipeline page for the error. A critical alert fires when the next run is required.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineunknown
      - {eval_time: 59m, alertname: FabricDeadlineBlind, exp_alerts: []}
      - eval_time: 62m
        alertname: FabricDeadlineBlind
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: No exporter can evaluate the deadline (06:00) of load in Finance
              description: The exporter cannot read this pipeline from Fabric. A run is required now or within 1 hour, and its status is unknown. Check the run in Fabric's Monitor hub.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineblind
    promql_expr_test: &unknown_queries
      - eval_time: 62m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricDeadlineBlind"}', value: 1}
      - eval_time: 121m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 129m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[129m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[129m]))
        exp_samples:
          - {labels: '{alertname="FabricDeadlineUnknown"}', value: 1}
          - {labels: '{alertname="FabricDeadlineBlind"}', value: 1}

  - name: Unknown state fires a warning, then FabricDeadlineBlind instead of a missed deadline, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x129}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x129}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x129}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x129}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 1x119 0x9}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="late"}', values: 0x119 1x9}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x119 90000x9}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x129}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x129}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x129}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x129}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 1x119 0x9}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="late"}', values: 0x119 1x9}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x119 90000x9}
    alert_rule_test: *unknown_alerts
    promql_expr_test: *unknown_queries

  - name: Misconfigured state fires a warning, then a critical alert in the last hour
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x129}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x129}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x129}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x129}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="misconfigured"}', values: 1x129}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x119 90000x9}
    alert_rule_test: &misconfigured_alerts
      - {eval_time: 14m, alertname: FabricDeadlineMisconfigured, exp_alerts: []}
      - eval_time: 30m
        alertname: FabricDeadlineMisconfigured
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: warning}
            exp_annotations:
              summary: The deadline (06:00) of load in Finance is misconfigured
              description: The pipeline does not exist, or its schedule is disabled, expired, deleted or later than the deadline. Run `fabric-latency-exporter check` for the cause. A critical alert fires when the next run is required.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlinemisconfigured
      - eval_time: 62m
        alertname: FabricDeadlineBlind
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: No exporter can evaluate the deadline (06:00) of load in Finance
              description: 'The deadline is misconfigured: the pipeline does not exist, or no schedule starts it in time. A run is required now or within 1 hour, and its status is unknown. Check the run in Fabric''s Monitor hub.'
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineblind
      - {eval_time: 121m, alertname: FabricDeadlineBlind, exp_alerts: []}
    promql_expr_test: &misconfigured_queries
      - eval_time: 59m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricDeadlineMisconfigured"}', value: 1}
      - eval_time: 62m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricDeadlineBlind"}', value: 1}

  - name: Misconfigured state fires a warning, then a critical alert in the last hour, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x129}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x129}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x129}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x129}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="misconfigured"}', values: 1x129}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x119 90000x9}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x129}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x129}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x129}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x129}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="misconfigured"}', values: 1x129}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x119 90000x9}
    alert_rule_test: *misconfigured_alerts
    promql_expr_test: *misconfigured_queries

  - name: Stopped exporter fires FabricDeadlineBlind 2m after the deadline becomes urgent
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x109}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x109}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x109}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x109}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x9 stale}
    alert_rule_test: &stopped_alerts
      - {eval_time: 59m, alertname: FabricDeadlineBlind, exp_alerts: []}
      - eval_time: 62m
        alertname: FabricDeadlineBlind
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: No exporter can evaluate the deadline (06:00) of load in Finance
              description: No exporter reports a current state for this deadline. A run is required now or within 1 hour, and its status is unknown. Check the run in Fabric's Monitor hub.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineblind
    promql_expr_test: &stopped_queries
      - eval_time: 59m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricExporterDown"}', value: 1}
      - eval_time: 2h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[2h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[2h]))
        exp_samples:
          - {labels: '{alertname="FabricExporterDown"}', value: 1}
          - {labels: '{alertname="FabricDeadlineBlind"}', value: 1}

  - name: Stopped exporter fires FabricDeadlineBlind 2m after the deadline becomes urgent, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x109}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x109}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x109}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x109}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x9 stale}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x9 0x109}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x9 stale _x109}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x9 stale _x109}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x109}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x9 stale}
    alert_rule_test: *stopped_alerts
    promql_expr_test: *stopped_queries

  - name: Removed shard target fires a critical alert while another shard is up
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 stale}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x9 stale}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x39}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x39}
    promql_expr_test:
      - eval_time: 30m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricDeadlineBlind"}', value: 1}
          - {labels: '{alertname="FabricExporterDown"}', value: 1}

  - name: Healthy replica suppresses the critical alert for a stopped replica
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x49}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x49}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x49}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x49}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x9 stale}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x59}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x59}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x59}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x59}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 1x29 0x29}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 0x29 1x29}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x29 86460x29}
    promql_expr_test:
      - eval_time: 59m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[59m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[59m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterDown"}', value: 1}

  - name: Healthy replica suppresses the critical alert for a replica with unknown state
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x59}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x59}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x59}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x59}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 1x29 0x29}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="misconfigured"}', values: 0x29 1x29}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x59}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x59}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x59}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x59}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x59}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 1x29 0x29}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 0x29 1x29}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x29 86460x29}
    promql_expr_test:
      - eval_time: 59m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[59m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[59m]))
        exp_samples: []

  - name: Replica with unknown state does not suppress another replica's danger state
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x29}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x29}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x29}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x29}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 1x29}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x29}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x29}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x29}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x29}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x29}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="not_started"}', values: 1x29}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x29}
    alert_rule_test:
      - eval_time: 20m
        alertname: FabricDeadlineInDanger
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: load in Finance has missed or may miss its deadline (06:00)
              description: The run has not started. Open the pipeline page for the run and its cause.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineindanger
    promql_expr_test:
      - eval_time: 29m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[29m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[29m]))
        exp_samples:
          - {labels: '{alertname="FabricDeadlineInDanger"}', value: 1}

  - name: Window reported as met before a replica stopped fires no critical alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x59}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x59}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x59}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x59}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 1x59}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x59}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x9 0x49}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x9 stale _x49}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x9 stale _x49}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x49}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 86460x9 stale}
    promql_expr_test:
      - eval_time: 59m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[59m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[59m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterDown"}', value: 1}
          - {labels: '{alertname="FabricDeadlineUnknown"}', value: 1}

  - name: Removed deadline fires no critical alert when the exporter later stops
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x19 0x69}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x19 stale _x69}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x19 stale _x69}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x19 stale _x69}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 3600x9 stale}
    promql_expr_test:
      - eval_time: 89m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[89m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[89m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterDown"}', value: 1}

  - name: Stale snapshot is ignored
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x29}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x29}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x29}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x29}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 1x29}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x29}
      - {series: 'fabric_exporter_snapshot_timestamp_seconds{instance="a"}', values: 0+60x10 600x18}
    alert_rule_test:
      - {eval_time: 15m, alertname: FabricDeadlineBlind, exp_alerts: []}
      - eval_time: 25m
        alertname: FabricDeadlineBlind
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: No exporter can evaluate the deadline (06:00) of load in Finance
              description: No exporter reports a current state for this deadline. A run is required now or within 1 hour, and its status is unknown. Check the run in Fabric's Monitor hub.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineblind
