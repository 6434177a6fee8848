# How a p95 alert stays open and resolves, at the rules' own 15m interval. The recorded `worsening`
# series is an input here, so no week of history is needed.
#
# The query on ALERTS_FOR_STATE counts how many times each alert has opened.
rule_files: [../exporter.yml, ../regressions.yml, ../percentiles.yml]
evaluation_interval: 15m
group_eval_order: [fabric-links, fabric-exporter, fabric-regressions, fabric-percentiles, fabric-percentile-alerts]

tests:
  - name: Alert stays open across a gap and resolves 1 day after the last worsening sample
    interval: 15m
    input_series:
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1"}', values: 1x112}
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x112}
      - {series: 'pipeline:fabric_pipeline_measure:worsening{workspace="Finance",pipeline="load",measure="start_delay"}', values: 2x3 stale _x2 2x1}
    promql_expr_test:
      - eval_time: 26h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricStartDelayP95Regression"}', value: 1}
      - eval_time: 27h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 28h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[28h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[28h]))
        exp_samples:
          - {labels: '{alertname="FabricStartDelayP95Regression"}', value: 1}

  - name: Open alert keeps its measure when another measure overtakes it
    interval: 15m
    input_series:
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1"}', values: 1x112}
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x112}
      - {series: 'pipeline:fabric_pipeline_measure:worsening{workspace="Finance",pipeline="load",measure="start_delay"}', values: 2x112}
      - {series: 'pipeline:fabric_pipeline_measure:worsening{workspace="Finance",pipeline="load",measure="spark_queue"}', values: _x4 5x108}
    promql_expr_test:
      - eval_time: 28h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricStartDelayP95Regression"}', value: 1}
      - eval_time: 28h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[28h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[28h]))
        exp_samples:
          - {labels: '{alertname="FabricStartDelayP95Regression"}', value: 1}
