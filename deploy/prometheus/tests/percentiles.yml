# One run every 15 minutes for 9 days, and then a change. docs/alerts.md has the threshold study.
#
# The evaluation interval is 6h because promtool's CPU time is proportional to the number of steps.
# The quantiles and thresholds do not depend on the interval. The 20m range that keeps an alert open
# does, and percentile_hysteresis.yml tests it at 15m.
#
# The query on ALERTS_FOR_STATE counts how many times each alert has opened.
rule_files: [../exporter.yml, ../regressions.yml, ../percentiles.yml]
evaluation_interval: 6h
group_eval_order: [fabric-links, fabric-exporter, fabric-regressions, fabric-percentiles, fabric-percentile-alerts]

tests:
  - name: Start delay grows, in a pipeline with a deadline
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
    alert_rule_test: &delay_alerts
      - {eval_time: 9d, alertname: FabricStartDelayP95Regression, exp_alerts: []}
      - eval_time: 12d6h
        alertname: FabricStartDelayP95Regression
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, measure: start_delay, severity: warning}
            exp_annotations:
              summary: Runs of load in Finance are starting later
              description: The p95 of the start delay is about 2m 57s in the last 3 days, compared with 30s in the previous 11 days. The start_delay layer grew. Run `fabric-latency-exporter explain` on a late run.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricstartdelayp95regression
    promql_expr_test: &delay_queries
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples:
          - {labels: '{alertname="FabricStartDelayP95Regression"}', value: 1}

  - name: Start delay grows, in a pipeline with a deadline, with two replicas
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="b",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="b",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="b",workspace="Finance",pipeline="load",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="b",workspace="Finance",pipeline="load",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="b",workspace="Finance",pipeline="load",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="b",workspace="Finance",pipeline="load",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="b",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
    alert_rule_test: *delay_alerts
    promql_expr_test: *delay_queries

  - name: Idle share grows
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="a",workspace="Finance",pipeline="load",le="0.1"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="a",workspace="Finance",pipeline="load",le="0.2"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="a",workspace="Finance",pipeline="load",le="0.5"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="a",workspace="Finance",pipeline="load",le="0.7"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="a",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
    alert_rule_test: &idle_alerts
      - {eval_time: 9d, alertname: FabricIdleShareP95Regression, exp_alerts: []}
      - eval_time: 12d6h
        alertname: FabricIdleShareP95Regression
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, measure: idle_share, severity: info}
            exp_annotations:
              summary: Runs of load in Finance are idle for longer
              description: The p95 of the idle share is about 69% in the last 3 days, compared with 20% in the previous 11 days. The idle layer grew. Open a recent run and find the longest gaps between activities.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricidlesharep95regression
    promql_expr_test: &idle_queries
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples:
          - {labels: '{alertname="FabricIdleShareP95Regression"}', value: 1}

  - name: Idle share grows, with two replicas
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="a",workspace="Finance",pipeline="load",le="0.1"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="a",workspace="Finance",pipeline="load",le="0.2"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="a",workspace="Finance",pipeline="load",le="0.5"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="a",workspace="Finance",pipeline="load",le="0.7"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="a",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="b",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="b",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="b",workspace="Finance",pipeline="load",le="0.1"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="b",workspace="Finance",pipeline="load",le="0.2"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="b",workspace="Finance",pipeline="load",le="0.5"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="b",workspace="Finance",pipeline="load",le="0.7"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_idle_share_ratio_bucket{instance="b",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
    alert_rule_test: *idle_alerts
    promql_expr_test: *idle_queries

  - name: The Spark queue grows
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="+Inf"}', values: 0+1x864 865+1x315}
    alert_rule_test: &queue_alerts
      - {eval_time: 9d, alertname: FabricQueueP95Regression, exp_alerts: []}
      - eval_time: 12d6h
        alertname: FabricQueueP95Regression
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, measure: spark_queue, severity: warning}
            exp_annotations:
              summary: Runs of load in Finance are queueing for longer
              description: The p95 of the time in the Spark queue is about 2m 57s in the last 3 days, compared with 30s in the previous 11 days. The queued layer grew. Check which other jobs run at the same time.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricqueuep95regression
    promql_expr_test: &queue_queries
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples:
          - {labels: '{alertname="FabricQueueP95Regression"}', value: 1}

  - name: The Spark queue grows, with two replicas
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="+Inf"}', values: 0+1x864 865+1x315}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="b",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="b",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="b",workspace="Finance",pipeline="load",queue="spark",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="b",workspace="Finance",pipeline="load",queue="spark",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="b",workspace="Finance",pipeline="load",queue="spark",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="b",workspace="Finance",pipeline="load",queue="spark",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="b",workspace="Finance",pipeline="load",queue="spark",le="+Inf"}', values: 0+1x864 865+1x315}
    alert_rule_test: *queue_alerts
    promql_expr_test: *queue_queries

  - name: The runtime queue grows
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="runtime",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="runtime",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="runtime",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="runtime",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="runtime",le="+Inf"}', values: 0+1x864 865+1x315}
    alert_rule_test:
      - {eval_time: 9d, alertname: FabricQueueP95Regression, exp_alerts: []}
      - eval_time: 12d6h
        alertname: FabricQueueP95Regression
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, measure: runtime_queue, severity: info}
            exp_annotations:
              summary: Runs of load in Finance are queueing for longer
              description: The p95 of the time in the integration runtime queue is about 2m 57s in the last 3 days, compared with 30s in the previous 11 days. The queued layer grew. Check which other jobs run at the same time.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricqueuep95regression
    promql_expr_test:
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples:
          - {labels: '{alertname="FabricQueueP95Regression"}', value: 1}

  - name: Session reuse falls
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_hc_notebooks_total{instance="a",workspace="Finance",pipeline="load",session="attached"}', values: 0+4x864 3457+1x315}
      - {series: 'fabric_pipeline_hc_notebooks_total{instance="a",workspace="Finance",pipeline="load",session="created"}', values: 0+1x864 868+4x315}
    alert_rule_test: &reuse_alerts
      - {eval_time: 9d, alertname: FabricSessionReuseFell, exp_alerts: []}
      - eval_time: 12d6h
        alertname: FabricSessionReuseFell
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, pipeline: load, measure: session_reuse, severity: warning}
            exp_annotations:
              summary: Notebooks of load in Finance are sharing fewer Spark sessions
              description: The share of notebooks that attached to a session is about 20% in the last 3 days, compared with 78% in the previous 11 days. Each new session adds to the startup layer. Check the notebooks' session tags and Spark settings.
              page_url: https://fabric.example.com/pipeline?workspace=Finance&pipeline=load
              runbook_url: https://fabric.example.com/runbooks#fabricsessionreusefell
    promql_expr_test: &reuse_queries
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples:
          - {labels: '{alertname="FabricSessionReuseFell"}', value: 1}

  - name: Session reuse falls, with two replicas
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_hc_notebooks_total{instance="a",workspace="Finance",pipeline="load",session="attached"}', values: 0+4x864 3457+1x315}
      - {series: 'fabric_pipeline_hc_notebooks_total{instance="a",workspace="Finance",pipeline="load",session="created"}', values: 0+1x864 868+4x315}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="b",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="b",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_hc_notebooks_total{instance="b",workspace="Finance",pipeline="load",session="attached"}', values: 0+4x864 3457+1x315}
      - {series: 'fabric_pipeline_hc_notebooks_total{instance="b",workspace="Finance",pipeline="load",session="created"}', values: 0+1x864 868+4x315}
    alert_rule_test: *reuse_alerts
    promql_expr_test: *reuse_queries

  - name: Aggregated pipelines count toward their workspace
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="(other)",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="(other)",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="(other)",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="(other)",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="(other)",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="(other)",le="+Inf"}', values: 0+1x864 865+1x315}
    alert_rule_test:
      - {eval_time: 9d, alertname: FabricStartDelayP95Regression, exp_alerts: []}
      - eval_time: 12d6h
        alertname: FabricStartDelayP95Regression
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, measure: start_delay, severity: info}
            exp_annotations:
              summary: Runs of Finance are starting later
              description: The p95 of the start delay is about 2m 57s in the last 3 days, compared with 30s in the previous 11 days. The start_delay layer grew. Run `fabric-latency-exporter explain` on a late run.
              page_url: https://fabric.example.com/
              runbook_url: https://fabric.example.com/runbooks#fabricstartdelayp95regression
    promql_expr_test:
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples:
          - {labels: '{alertname="FabricStartDelayP95Regression"}', value: 1}

  - name: Counter reset on one replica does not affect the alert
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="b",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="b",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x479 0+1x700}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="b",workspace="Finance",pipeline="load",le="20"}', values: 0x1181}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="b",workspace="Finance",pipeline="load",le="30"}', values: 0+1x479 0+1x384 384x316}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="b",workspace="Finance",pipeline="load",le="120"}', values: 0+1x479 0+1x384 384x316}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="b",workspace="Finance",pipeline="load",le="180"}', values: 0+1x479 0+1x700}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="b",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x479 0+1x700}
    promql_expr_test:
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples:
          - {labels: '{alertname="FabricStartDelayP95Regression"}', value: 1}

  - name: Two measures that grow together fire one alert
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="600"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="900"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="+Inf"}', values: 0+1x864 865+1x315}
    promql_expr_test:
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples:
          - {labels: '{alertname="FabricQueueP95Regression"}', value: 1}

  - name: Copy queue growth fires no alert
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="met"}', values: 1x1180}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="copy",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="copy",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="copy",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="copy",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="copy",le="+Inf"}', values: 0+1x864 865+1x315}
    promql_expr_test:
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples: []

  - name: Increase of under 30s fires no alert
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="1"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="2"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="10"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="20"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
    promql_expr_test:
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples: []

  - name: Many observations from fewer than 30 runs fire no alert
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+0.05x864 43.25+0.05x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_queued_duration_seconds_bucket{instance="a",workspace="Finance",pipeline="load",queue="spark",le="+Inf"}', values: 0+1x864 865+1x315}
    promql_expr_test:
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples: []

  - name: Catching up suppresses p95 alerts
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 0x863 1x315}
    promql_expr_test:
      - eval_time: 12d6h
        expr: last_over_time(ALERTS{alertname!="FabricExporterBehind"}[12d6h])
        exp_samples: []

  - name: FabricPipelineRegression suppresses p95 alerts
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 0x1180}
      - {series: 'fabric_pipeline_regression{instance="a",workspace="Finance",pipeline="load",measure="start_delay",layer="start_delay",team="finance"}', values: _x872 1x316}
    promql_expr_test:
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples:
          - {labels: '{alertname="FabricPipelineRegression"}', value: 1}

  - name: Throttled capacity suppresses p95 alerts
    interval: 15m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x1180}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x1180}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1180}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_info{instance="a",workspace="Finance",pipeline="load",pipeline_id="p1",team="finance"}', values: 1x1180}
      - {series: 'fabric_pipeline_runs_total{instance="a",workspace="Finance",pipeline="load",status="completed"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="20"}', values: 0+0x864 0+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="30"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="120"}', values: 0+1x864 864+0x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="180"}', values: 0+1x864 865+1x315}
      - {series: 'fabric_pipeline_start_delay_seconds_bucket{instance="a",workspace="Finance",pipeline="load",le="+Inf"}', values: 0+1x864 865+1x315}
      - {series: 'capacity:fabric_capacity_throttled:info{instance="a",capacity_id="c1"}', values: _x864 1x316}
    promql_expr_test:
      - eval_time: 12d6h
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[12d6h]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[12d6h]))
        exp_samples:
          - {labels: '{alertname="FabricCapacityThrottled"}', value: 1}
