# Exporter outages of 72 hours. The evaluation interval is 10m because promtool's CPU time is
# proportional to the number of steps. deadlines.yml tests the same transitions at 1m.
#
# The query on ALERTS_FOR_STATE counts how many times each alert has opened.
rule_files: [../deadlines.yml, ../exporter.yml, ../regressions.yml]
evaluation_interval: 10m
group_eval_order: [fabric-links, fabric-deadlines, fabric-exporter, fabric-regressions]

tests:
  - name: Stopped exporter fires FabricDeadlineBlind only when the deadline is urgent after 72h
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x4389}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x4389}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x4389}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x4389}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 259200x9 stale}
    alert_rule_test: &weekend_alerts
      - {eval_time: 71h50m, alertname: FabricDeadlineBlind, exp_alerts: []}
      - eval_time: 72h10m
        alertname: FabricDeadlineBlind
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, deadline: "06:00", severity: critical}
            exp_annotations:
              summary: No exporter can evaluate the deadline (06:00) of load in Finance
              description: No exporter reports a current state for this deadline. A run is required now or within 1 hour, and its status is unknown. Check the run in Fabric's Monitor hub.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricdeadlineblind
    promql_expr_test: &weekend_queries
      - eval_time: 71h50m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricExporterDown"}', value: 1}
      - eval_time: 73h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[73h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[73h]))
        exp_samples:
          - {labels: '{alertname="FabricExporterDown"}', value: 1}
          - {labels: '{alertname="FabricDeadlineBlind"}', value: 1}

  - name: Stopped exporter fires FabricDeadlineBlind only when the deadline is urgent after 72h, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x4389}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x4389}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x4389}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x4389}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 259200x9 stale}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x9 0x4389}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x9 stale _x4389}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x9 stale _x4389}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x4389}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x9 stale}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 259200x9 stale}
    alert_rule_test: *weekend_alerts
    promql_expr_test: *weekend_queries

  - name: FabricDeadlineBlind stays open for a 72h outage and resolves on restart
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x4319 1x19}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x4319 1x19}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x4319 1x19}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x4319 1x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="running"}', values: 1x9 stale _x4319 0x19}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 0x9 stale _x4319 1x19}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 60x9 stale _x4319 345600x19}
    promql_expr_test:
      - eval_time: 72h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricDeadlineBlind"}', value: 1}
          - {labels: '{alertname="FabricExporterDown"}', value: 1}
      - eval_time: 72h20m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 72h20m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[72h20m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[72h20m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterDown"}', value: 1}
          - {labels: '{alertname="FabricDeadlineBlind"}', value: 1}
