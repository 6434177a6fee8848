# FabricPipelineRegression and FabricCapacityThrottled.
#
# The query on ALERTS_FOR_STATE counts how many times each alert has opened.
rule_files: [../deadlines.yml, ../exporter.yml, ../regressions.yml]
evaluation_interval: 1m
group_eval_order: [fabric-links, fabric-deadlines, fabric-exporter, fabric-regressions]

tests:
  - name: Two regressed measures of a pipeline with a deadline fire one warning
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x49}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x49}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x49}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x49}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x49}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 0x49}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="duration",layer="queued",team="finance"}', values: _x10 1x19 stale}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="queued",layer="queued",team="finance"}', values: _x15 1x14 stale}
      - {series: 'fabric_pipeline_regression_activity_growth_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",activity="Allocate costs"}', values: 601.4x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 1800.2x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 2112x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 1200x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 1325x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="queued",percentile="50"}', values: 610x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="queued",percentile="95"}', values: 700x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="queued",percentile="50"}', values: 8x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="queued",percentile="95"}', values: 20x49}
    alert_rule_test: &ticket_alerts
      - {eval_time: 9m, alertname: FabricPipelineRegression, exp_alerts: []}
      - eval_time: 20m
        alertname: FabricPipelineRegression
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, severity: warning}
            exp_annotations:
              summary: load in Finance has become slower
              description: 'duration: p50 30m 0s (was 20m 0s), p95 35m 12s (was 22m 5s). The queued layer grew most. The activity "Allocate costs" grew by 10m 1s. queued: p50 10m 10s (was 8s), p95 11m 40s (was 20s). The queued layer grew most. Run `fabric-latency-exporter explain` on a slow run. If the change is expected, set baseline_since for the pipeline.'
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricpipelineregression
      - {eval_time: 36m, alertname: FabricPipelineRegression, exp_alerts: []}
    promql_expr_test: &ticket_queries
      - eval_time: 49m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[49m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[49m]))
        exp_samples:
          - {labels: '{alertname="FabricPipelineRegression"}', value: 1}

  - name: Two regressed measures of a pipeline with a deadline fire one warning, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x49}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x49}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x49}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x49}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x49}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 0x49}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="duration",layer="queued",team="finance"}', values: _x10 1x19 stale}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="queued",layer="queued",team="finance"}', values: _x15 1x14 stale}
      - {series: 'fabric_pipeline_regression_activity_growth_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",activity="Allocate costs"}', values: 601.4x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 1800.2x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 2112x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 1200x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 1325x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="queued",percentile="50"}', values: 610x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="queued",percentile="95"}', values: 700x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="queued",percentile="50"}', values: 8x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="queued",percentile="95"}', values: 20x49}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x49}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x49}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x49}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x49}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x49}
      - {series: 'fabric_exporter_catching_up{instance="b",workspace="Finance"}', values: 0x49}
      - {series: 'fabric_pipeline_regression{instance="b",workspace="Finance",pipeline="load",measure="duration",layer="queued",team="finance"}', values: _x10 1x19 stale}
      - {series: 'fabric_pipeline_regression{instance="b",workspace="Finance",pipeline="load",measure="queued",layer="queued",team="finance"}', values: _x15 1x14 stale}
      - {series: 'fabric_pipeline_regression_activity_growth_seconds{instance="b",workspace="Finance",pipeline="load",measure="duration",activity="Allocate costs"}', values: 601.4x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="b",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 1800.2x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="b",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 2112x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="b",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 1200x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="b",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 1325x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="b",workspace="Finance",pipeline="load",measure="queued",percentile="50"}', values: 610x49}
      - {series: 'fabric_pipeline_recent_seconds{instance="b",workspace="Finance",pipeline="load",measure="queued",percentile="95"}', values: 700x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="b",workspace="Finance",pipeline="load",measure="queued",percentile="50"}', values: 8x49}
      - {series: 'fabric_pipeline_baseline_seconds{instance="b",workspace="Finance",pipeline="load",measure="queued",percentile="95"}', values: 20x49}
    alert_rule_test: *ticket_alerts
    promql_expr_test: *ticket_queries

  - name: Regression without a deadline fires at info after catching up ends
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x39}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 1x19 0x19}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="duration",layer="",team="finance"}', values: 1x39}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 90x39}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 100x39}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 30x39}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 40x39}
    alert_rule_test: &info_alerts
      - {eval_time: 19m, alertname: FabricPipelineRegression, exp_alerts: []}
      - eval_time: 20m
        alertname: FabricPipelineRegression
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, severity: info}
            exp_annotations:
              summary: load in Finance has become slower
              description: 'duration: p50 1m 30s (was 30s), p95 1m 40s (was 40s). Run `fabric-latency-exporter explain` on a slow run. If the change is expected, set baseline_since for the pipeline.'
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricpipelineregression

  - name: Regression without a deadline fires at info after catching up ends, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x39}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 1x19 0x19}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="duration",layer="",team="finance"}', values: 1x39}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 90x39}
      - {series: 'fabric_pipeline_recent_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 100x39}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 30x39}
      - {series: 'fabric_pipeline_baseline_seconds{instance="a",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 40x39}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x39}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39}
      - {series: 'fabric_exporter_catching_up{instance="b",workspace="Finance"}', values: 1x19 0x19}
      - {series: 'fabric_pipeline_regression{instance="b",workspace="Finance",pipeline="load",measure="duration",layer="",team="finance"}', values: 1x39}
      - {series: 'fabric_pipeline_recent_seconds{instance="b",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 90x39}
      - {series: 'fabric_pipeline_recent_seconds{instance="b",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 100x39}
      - {series: 'fabric_pipeline_baseline_seconds{instance="b",workspace="Finance",pipeline="load",measure="duration",percentile="50"}', values: 30x39}
      - {series: 'fabric_pipeline_baseline_seconds{instance="b",workspace="Finance",pipeline="load",measure="duration",percentile="95"}', values: 40x39}
    alert_rule_test: *info_alerts

  - name: Regression alert stays open across an outage and catching up
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x59 1x29}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 86400x9 stale _x59 86400x29}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 0x9 stale _x59 1x19 0x9}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="duration",layer="work",team="finance"}', values: 1x9 stale _x69 1x19}
    promql_expr_test: &outage_queries
      - eval_time: 99m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[99m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[99m]))
        exp_samples:
          - {labels: '{alertname="FabricPipelineRegression"}', value: 1}
          - {labels: '{alertname="FabricExporterDown"}', value: 1}

  - name: Regression alert stays open across an outage and catching up, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x59 1x29}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 86400x9 stale _x59 86400x29}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 0x9 stale _x59 1x19 0x9}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="duration",layer="work",team="finance"}', values: 1x9 stale _x69 1x19}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x9 0x59 1x29}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale _x59 1x29}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 86400x9 stale _x59 86400x29}
      - {series: 'fabric_exporter_catching_up{instance="b",workspace="Finance"}', values: 0x9 stale _x59 1x19 0x9}
      - {series: 'fabric_pipeline_regression{instance="b",workspace="Finance",pipeline="load",measure="duration",layer="work",team="finance"}', values: 1x9 stale _x69 1x19}
    promql_expr_test: *outage_queries

  - name: Restart does not reopen a closed regression
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x29 0x1 1x17}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x29 stale _x1 1x17}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x29 stale _x1 1x17}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x29 stale _x1 1x17}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 0x29 stale _x1 1x7 0x9}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="duration",layer="work",team="finance"}', values: 1x9 stale}
    promql_expr_test:
      - eval_time: 49m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[49m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[49m]))
        exp_samples:
          - {labels: '{alertname="FabricPipelineRegression"}', value: 1}

  - name: Throttled capacity fires one alert for all affected pipelines
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x119}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x119}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x119}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x119}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 0x119}
      - {series: 'fabric_capacity_info{instance="a",capacity_id="c1",capacity="Production"}', values: 1x119}
      - {series: 'fabric_capacity_throttling_ratio{instance="a",capacity_id="c1",limit="interactive_delay"}', values: 0.5x4 1.2x2 0.5x11 1.5x19 0.9x9 1.5x19 0.5x49}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",capacity_id="c1"}', values: 1x119}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="report",capacity_id="c1"}', values: 1x119}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="start_delay",layer="start_delay",team="finance"}', values: _x35 1x84}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="report",measure="duration",layer="queued",team="finance"}', values: _x80 1x39}
    alert_rule_test: &capacity_alerts
      - {eval_time: 15m, alertname: FabricCapacityThrottled, exp_alerts: []}
      - eval_time: 30m
        alertname: FabricCapacityThrottled
        exp_alerts:
          - exp_labels: {capacity_id: c1, severity: warning}
            exp_annotations:
              summary: The capacity Production is throttled
              description: 'interactive_delay is at 150% of its limit. Pipelines on this capacity: 2. Their start delay and queue alerts are suppressed, but deadline alerts still fire. Find the top consumers in the Fabric Capacity Metrics app, or scale up the capacity.'
              runbook_url: https://fabric.example.com/runbooks#fabriccapacitythrottled
      - {eval_time: 105m, alertname: FabricCapacityThrottled, exp_alerts: []}
    promql_expr_test: &capacity_queries
      - eval_time: 119m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[119m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[119m]))
        exp_samples:
          - {labels: '{alertname="FabricCapacityThrottled"}', value: 1}

  - name: Throttled capacity fires one alert for all affected pipelines, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x119}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x119}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x119}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x119}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 0x119}
      - {series: 'fabric_capacity_info{instance="a",capacity_id="c1",capacity="Production"}', values: 1x119}
      - {series: 'fabric_capacity_throttling_ratio{instance="a",capacity_id="c1",limit="interactive_delay"}', values: 0.5x4 1.2x2 0.5x11 1.5x19 0.9x9 1.5x19 0.5x49}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",capacity_id="c1"}', values: 1x119}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="report",capacity_id="c1"}', values: 1x119}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="start_delay",layer="start_delay",team="finance"}', values: _x35 1x84}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="report",measure="duration",layer="queued",team="finance"}', values: _x80 1x39}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x119}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x119}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x119}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x119}
      - {series: 'fabric_exporter_catching_up{instance="b",workspace="Finance"}', values: 0x119}
      - {series: 'fabric_capacity_info{instance="b",capacity_id="c1",capacity="Production"}', values: 1x119}
      - {series: 'fabric_capacity_throttling_ratio{instance="b",capacity_id="c1",limit="interactive_delay"}', values: 0.5x4 1.2x2 0.5x11 1.5x19 0.9x9 1.5x19 0.5x49}
      - {series: 'fabric_pipeline_info{instance="b",workspace="Finance",pipeline="load",capacity_id="c1"}', values: 1x119}
      - {series: 'fabric_pipeline_info{instance="b",workspace="Finance",pipeline="report",capacity_id="c1"}', values: 1x119}
      - {series: 'fabric_pipeline_regression{instance="b",workspace="Finance",pipeline="load",measure="start_delay",layer="start_delay",team="finance"}', values: _x35 1x84}
      - {series: 'fabric_pipeline_regression{instance="b",workspace="Finance",pipeline="report",measure="duration",layer="queued",team="finance"}', values: _x80 1x39}
    alert_rule_test: *capacity_alerts
    promql_expr_test: *capacity_queries

  - name: Overloaded capacity does not suppress deadlines, work regressions or earlier regressions
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x39}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="waiting"}', values: 1x19 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="not_started"}', values: 0x19 1x19}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 0x39}
      - {series: 'fabric_capacity_state{instance="a",capacity_id="c1",state="Overloaded",reason="InteractiveDelay"}', values: _x5 1x34}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="queued",layer="queued",team="finance"}', values: 1x39}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="report",measure="duration",layer="work",team="finance"}', values: _x20 1x19}
    promql_expr_test:
      - eval_time: 39m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricCapacityThrottled"}', value: 1}
          - {labels: '{alertname="FabricDeadlineInDanger"}', value: 1}
          - {labels: '{alertname="FabricPipelineRegression"}', value: 2}
