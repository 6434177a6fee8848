# Exporter health alerts, and the suppression between them.
#
# The query on ALERTS_FOR_STATE counts how many times each alert has opened.
rule_files: [../deadlines.yml, ../exporter.yml, ../regressions.yml]
evaluation_interval: 1m
group_eval_order: [fabric-links, fabric-deadlines, fabric-exporter, fabric-regressions]

tests:
  - name: FabricExporterDown ignores a restart and fires for an outage
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x1 1x17 0x29 1x19}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x1 1x17 stale _x29 1x19}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x1 1x17 stale _x29 1x19}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x1 1x17 stale _x29 1x19}
    alert_rule_test: &down_alerts
      - {eval_time: 13m, alertname: FabricExporterDown, exp_alerts: []}
      - {eval_time: 17m, alertname: FabricExporterDown, exp_alerts: []}
      - eval_time: 45m
        alertname: FabricExporterDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A Fabric latency exporter is down
              description: Prometheus cannot scrape a. Check the last line of the exporter's log, and the Targets page in Prometheus. A deadline that no other replica monitors raises a critical alert when its next run is required.
              runbook_url: https://fabric.example.com/runbooks#fabricexporterdown
      - {eval_time: 70m, alertname: FabricExporterDown, exp_alerts: []}
    promql_expr_test: &down_queries
      - eval_time: 79m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[79m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[79m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterDown"}', value: 1}

  - name: FabricExporterDown ignores a restart and fires for an outage, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x9 0x1 1x17 0x29 1x19}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x9 stale _x1 1x17 stale _x29 1x19}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x9 stale _x1 1x17 stale _x29 1x19}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x9 stale _x1 1x17 stale _x29 1x19}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x79}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x79}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x79}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x79}
    alert_rule_test: *down_alerts
    promql_expr_test: *down_queries

  - name: Exporter in a differently named job is identified by its build info
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric"}', values: 1x19 0x99}
      - {series: 'fabric_exporter_build_info{instance="a",job="fabric"}', values: 1x19 stale}
      - {series: 'up{instance="b",job="node"}', values: 0x119}
    promql_expr_test:
      - eval_time: 19m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 119m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricExporterDown"}', value: 1}

  - name: Job without targets fires FabricExporterDown
    interval: 1m
    input_series:
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x1 stale}
    alert_rule_test:
      - eval_time: 10m
        alertname: FabricExporterDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A Fabric latency exporter is down
              description: Prometheus has no target in the job fabric-latency-exporter. Check the last line of the exporter's log, and the Targets page in Prometheus. A deadline that no other replica monitors raises a critical alert when its next run is required.
              runbook_url: https://fabric.example.com/runbooks#fabricexporterdown

  - name: Ledger failure suppresses FabricExporterBlind
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x59}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x59}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x59}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x59}
      - {series: 'fabric_exporter_ledger_up{instance="a"}', values: 1x9 0x49}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Finance",source="runs"}', values: 1x9 0x49}
    alert_rule_test: &ledger_alerts
      - {eval_time: 15m, alertname: FabricExporterLedgerFailing, exp_alerts: []}
      - eval_time: 25m
        alertname: FabricExporterLedgerFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A Fabric latency exporter cannot read or write its ledger
              description: Ledger reads or writes fail on a, so new runs are not counted there. Check the free space at storage.path, and the SQLite error in the log.
              page_url: https://fabric.example.com/
              runbook_url: https://fabric.example.com/runbooks#fabricexporterledgerfailing
    promql_expr_test: &ledger_queries
      - eval_time: 59m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[59m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[59m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterLedgerFailing"}', value: 1}

  - name: Ledger failure suppresses FabricExporterBlind, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x59}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x59}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x59}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x59}
      - {series: 'fabric_exporter_ledger_up{instance="a"}', values: 1x9 0x49}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Finance",source="runs"}', values: 1x9 0x49}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x59}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x59}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x59}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x59}
      - {series: 'fabric_exporter_source_up{instance="b",workspace="Finance",source="runs"}', values: 1x59}
    alert_rule_test: *ledger_alerts
    promql_expr_test: *ledger_queries

  - name: Fabric outage fires one warning
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x99}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x99}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x99}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x99}
      - {series: 'fabric_exporter_discovery_up{instance="a"}', values: 1x24 0x74}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Finance",source="runs"}', values: 1x9 0x89}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Sales",source="runs"}', values: 1x11 0x87}
      - {series: 'fabric_exporter_backlog_runs{instance="a",workspace="Finance"}', values: 2000x99}
      - {series: 'fabric_exporter_history_backlog_runs{instance="a",workspace="Finance"}', values: 900x99}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 1x99}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 86400x99}
    alert_rule_test:
      - {eval_time: 20m, alertname: FabricExporterBlind, exp_alerts: []}
      - eval_time: 30m
        alertname: FabricExporterBlind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A Fabric latency exporter cannot read Fabric
              description: Requests for the workspace list, or for the runs of most workspaces, fail on a. The status of the pipelines is unknown. Run `fabric-latency-exporter check` to test the credentials and the network, and check for a Fabric outage.
              page_url: https://fabric.example.com/
              runbook_url: https://fabric.example.com/runbooks#fabricexporterblind
    promql_expr_test:
      - eval_time: 99m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[99m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[99m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterBlind"}', value: 1}

  - name: Fabric outage fires one warning, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x99}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x99}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x99}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x99}
      - {series: 'fabric_exporter_discovery_up{instance="a"}', values: 1x24 0x74}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Finance",source="runs"}', values: 1x9 0x89}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Sales",source="runs"}', values: 1x11 0x87}
      - {series: 'fabric_exporter_backlog_runs{instance="a",workspace="Finance"}', values: 2000x99}
      - {series: 'fabric_exporter_history_backlog_runs{instance="a",workspace="Finance"}', values: 900x99}
      - {series: 'fabric_pipeline_deadline_state{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 1x99}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="a",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 86400x99}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x99}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x99}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x99}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x99}
      - {series: 'fabric_exporter_discovery_up{instance="b"}', values: 1x24 0x74}
      - {series: 'fabric_exporter_source_up{instance="b",workspace="Finance",source="runs"}', values: 1x9 0x89}
      - {series: 'fabric_exporter_source_up{instance="b",workspace="Sales",source="runs"}', values: 1x11 0x87}
      - {series: 'fabric_exporter_backlog_runs{instance="b",workspace="Finance"}', values: 2000x99}
      - {series: 'fabric_exporter_history_backlog_runs{instance="b",workspace="Finance"}', values: 900x99}
      - {series: 'fabric_pipeline_deadline_state{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance",state="unknown"}', values: 1x99}
      - {series: 'fabric_pipeline_deadline_urgent_from_timestamp_seconds{instance="b",workspace="Finance",pipeline="load",deadline="06:00",team="finance"}', values: 86400x99}
    alert_rule_test:
      - {eval_time: 20m, alertname: FabricExporterBlind, exp_alerts: []}
      - eval_time: 30m
        alertname: FabricExporterBlind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A Fabric latency exporter cannot read Fabric
              description: Requests for the workspace list, or for the runs of most workspaces, fail on a b. The status of the pipelines is unknown. Run `fabric-latency-exporter check` to test the credentials and the network, and check for a Fabric outage.
              page_url: https://fabric.example.com/
              runbook_url: https://fabric.example.com/runbooks#fabricexporterblind
    promql_expr_test:
      - eval_time: 99m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[99m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[99m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterBlind"}', value: 1}

  - name: Unreadable workspace fires one warning that stays open across a restart
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39 0x1 1x27}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x39 stale _x1 1x27}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x39 stale _x1 1x27}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39 stale _x1 1x27}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Sales",source="runs"}', values: 1x69}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Finance",source="runs"}', values: 1x9 0x29 stale _x2 0x26}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Finance",source="spark"}', values: 1x9 0x29 stale _x2 0x26}
    alert_rule_test: &source_alerts
      - {eval_time: 25m, alertname: FabricExporterSourceDown, exp_alerts: []}
      - eval_time: 35m
        alertname: FabricExporterSourceDown
        exp_alerts:
          - exp_labels: {workspace: Finance, team: finance, severity: warning}
            exp_annotations:
              summary: The exporter cannot read a data source in workspace Finance
              description: 'No replica can read these sources: runs spark. Open the exporter''s front page for the error and the fix.'
              page_url: https://fabric.example.com/
              runbook_url: https://fabric.example.com/runbooks#fabricexportersourcedown
    promql_expr_test: &source_queries
      - eval_time: 69m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[69m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[69m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterSourceDown"}', value: 1}

  - name: Unreadable workspace fires one warning that stays open across a restart, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39 0x1 1x27}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x39 stale _x1 1x27}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x39 stale _x1 1x27}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39 stale _x1 1x27}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Sales",source="runs"}', values: 1x69}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Finance",source="runs"}', values: 1x9 0x29 stale _x2 0x26}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Finance",source="spark"}', values: 1x9 0x29 stale _x2 0x26}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x39 0x1 1x27}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x39 stale _x1 1x27}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x39 stale _x1 1x27}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39 stale _x1 1x27}
      - {series: 'fabric_exporter_source_up{instance="b",workspace="Sales",source="runs"}', values: 1x69}
      - {series: 'fabric_exporter_source_up{instance="b",workspace="Finance",source="runs"}', values: 1x9 0x29 stale _x2 0x26}
      - {series: 'fabric_exporter_source_up{instance="b",workspace="Finance",source="spark"}', values: 1x9 0x29 stale _x2 0x26}
    alert_rule_test: *source_alerts
    promql_expr_test: *source_queries

  - name: Source readable by one replica fires no alert
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x39}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39}
      - {series: 'fabric_exporter_source_up{instance="a",workspace="Finance",source="spark"}', values: 0x39}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x39}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39}
      - {series: 'fabric_exporter_source_up{instance="b",workspace="Finance",source="spark"}', values: 1x39}
    promql_expr_test:
      - eval_time: 39m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[39m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[39m]))
        exp_samples: []

  - name: Throttling suppresses FabricExporterBehind
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x119}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x119}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x119}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x119}
      - {series: 'fabric_exporter_throttled_seconds_total{instance="a"}', values: 0+3x30 120+30x88}
      - {series: 'fabric_exporter_backlog_runs{instance="a",workspace="Finance"}', values: 900x29 2000x89}
      - {series: 'fabric_exporter_history_backlog_runs{instance="a",workspace="Finance"}', values: 900x119}
    alert_rule_test: &throttled_alerts
      - {eval_time: 60m, alertname: FabricExporterThrottled, exp_alerts: []}
      - eval_time: 80m
        alertname: FabricExporterThrottled
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Fabric is throttling a latency exporter
              description: Fabric's rate limit blocked the exporter for 50% of the last 15 minutes. Give the exporter a dedicated identity, or lower fabric.requests_per_minute.
              page_url: https://fabric.example.com/
              runbook_url: https://fabric.example.com/runbooks#fabricexporterthrottled
    promql_expr_test: &throttled_queries
      - eval_time: 119m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[119m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[119m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterThrottled"}', value: 1}

  - name: Throttling suppresses FabricExporterBehind, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x119}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x119}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x119}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x119}
      - {series: 'fabric_exporter_throttled_seconds_total{instance="a"}', values: 0+3x30 120+30x88}
      - {series: 'fabric_exporter_backlog_runs{instance="a",workspace="Finance"}', values: 900x29 2000x89}
      - {series: 'fabric_exporter_history_backlog_runs{instance="a",workspace="Finance"}', values: 900x119}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x119}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x119}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x119}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x119}
      - {series: 'fabric_exporter_throttled_seconds_total{instance="b"}', values: 0+3x30 120+30x88}
      - {series: 'fabric_exporter_backlog_runs{instance="b",workspace="Finance"}', values: 900x29 2000x89}
      - {series: 'fabric_exporter_history_backlog_runs{instance="b",workspace="Finance"}', values: 900x119}
    alert_rule_test: *throttled_alerts
    promql_expr_test: *throttled_queries

  - name: Backlog of new runs fires a warning and history backlog does not
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x139}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x139}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x139}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x139}
      - {series: 'fabric_exporter_backlog_runs{instance="a",workspace="Finance"}', values: 910x69 1100x69}
      - {series: 'fabric_exporter_history_backlog_runs{instance="a",workspace="Finance"}', values: 900x139}
    alert_rule_test: &behind_alerts
      - {eval_time: 125m, alertname: FabricExporterBehind, exp_alerts: []}
      - eval_time: 135m
        alertname: FabricExporterBehind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The Fabric latency exporter has a backlog of runs
              description: 'Workspaces with a backlog for over 1 hour: 1. In Finance, 200 new runs are waiting for their activity details. No regression alert opens there until the backlog is processed. Run `fabric-latency-exporter check` to compare the request rate with the quota.'
              page_url: https://fabric.example.com/
              runbook_url: https://fabric.example.com/runbooks#fabricexporterbehind
    promql_expr_test: &behind_queries
      - eval_time: 139m
        expr: sum by (alertname) (1 + changes(ALERTS_FOR_STATE[139m]) and ignoring (alertstate) last_over_time(ALERTS{alertstate="firing"}[139m]))
        exp_samples:
          - {labels: '{alertname="FabricExporterBehind"}', value: 1}

  - name: Backlog of new runs fires a warning and history backlog does not, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x139}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x139}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x139}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x139}
      - {series: 'fabric_exporter_backlog_runs{instance="a",workspace="Finance"}', values: 910x69 1100x69}
      - {series: 'fabric_exporter_history_backlog_runs{instance="a",workspace="Finance"}', values: 900x139}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x139}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x139}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x139}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x139}
      - {series: 'fabric_exporter_backlog_runs{instance="b",workspace="Finance"}', values: 910x69 1100x69}
      - {series: 'fabric_exporter_history_backlog_runs{instance="b",workspace="Finance"}', values: 900x139}
    alert_rule_test: *behind_alerts
    promql_expr_test: *behind_queries

  - name: Catching up fires FabricExporterBehind only after 13h
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x799}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x799}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x799}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x799}
      - {series: 'fabric_exporter_catching_up{instance="a",workspace="Finance"}', values: 1x799}
    promql_expr_test:
      - eval_time: 12h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 13h10m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="FabricExporterBehind"}', value: 1}

  - name: Rejected reload fires a warning
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x39}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39}
      - {series: 'fabric_exporter_config_last_reload_successful{instance="a"}', values: 1x9 0x19 1x9}
    alert_rule_test: &reload_alerts
      - {eval_time: 15m, alertname: FabricExporterConfigRejected, exp_alerts: []}
      - eval_time: 25m
        alertname: FabricExporterConfigRejected
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A Fabric latency exporter rejected its new config
              description: The exporter still uses its previous config, and will fail to restart. Run it with --config.check, fix each error, and reload.
              runbook_url: https://fabric.example.com/runbooks#fabricexporterconfigrejected
      - {eval_time: 31m, alertname: FabricExporterConfigRejected, exp_alerts: []}

  - name: Rejected reload fires a warning, with two replicas
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x39}
      - {series: 'fabric_exporter_web_info{instance="a",url="https://fabric.example.com"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39}
      - {series: 'fabric_exporter_config_last_reload_successful{instance="a"}', values: 1x9 0x19 1x9}
      - {series: 'up{instance="b",job="fabric-latency-exporter"}', values: 1x39}
      - {series: 'fabric_exporter_build_info{instance="b"}', values: 1x39}
      - {series: 'fabric_exporter_web_info{instance="b",url="https://fabric.example.com"}', values: 1x39}
      - {series: 'fabric_workspace_info{instance="b",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x39}
      - {series: 'fabric_exporter_config_last_reload_successful{instance="b"}', values: 1x9 0x19 1x9}
    alert_rule_test: *reload_alerts

  - name: Links use the scrape address if no external URL is set
    interval: 1m
    input_series:
      - {series: 'up{instance="a",job="fabric-latency-exporter"}', values: 1x4}
      - {series: 'fabric_exporter_build_info{instance="a"}', values: 1x4}
      - {series: 'fabric_workspace_info{instance="a",workspace="Finance",capacity_id="c1",team="finance"}', values: 1x4}
    promql_expr_test:
      - eval_time: 4m
        expr: group by (url) (workspace:fabric_exporter_url:info)
        exp_samples:
          - {labels: '{url="http://a"}', value: 1}
