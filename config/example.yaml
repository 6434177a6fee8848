# yaml-language-server: $schema=schema.json
#
# Every section is optional. The values here are the defaults, except for tenant-specific entries.
# docs/configuration.md is the full reference. Validate a change with
#
#   fabric-latency-exporter --config.file config/example.yaml --config.check

fabric:
  api_url: https://api.fabric.microsoft.com
  # The limit for all REST calls. Processes that share an identity must divide its quota.
  requests_per_minute: 120

auth:
  # auto uses the AZURE_* and IDENTITY_* variables, and falls back to the Azure CLI.
  # Or: client_secret, workload_identity, managed_identity, azure_cli, token_file.
  method: auto

# Omit this, or list only exclusions, to monitor every shared workspace that the identity can access.
# The first matching entry applies, and the order sets the priority.
workspaces:
  - name: "*-dev" # a name, a glob or an id
    exclude: true
  - name: Finance
    source: auto # or monitoring (the Eventhouse), or rest (job instances)
    labels: { team: finance } # added to alerts, for routing
  - name: "*"

pipelines:
  - workspace: Finance
    name: "load_*"
    detailed: true # its own histograms, regardless of max_detailed_pipelines
  - workspace: Finance
    name: ledger_close
    baseline_since: 2027-01-04 # ignore runs before an intended slowdown
    maintenance: # runs in these windows are excluded from regression detection
      - { days_of_month: [-2, -1], timezone: Europe/London } # the last two days of each month
      - { days: [sat], from: "22:00", to: "04:00" }
      - { from: 2027-03-06, to: 2027-03-07 }

# Only deadlines page. `backtest` shows the alerts that a deadline would have raised on the stored history.
deadlines:
  - workspace: Finance
    pipeline: daily_load
    by: "06:00"
    timezone: Europe/London # or a Windows name, such as GMT Standard Time
    days: [mon, tue, wed, thu, fri]
    except: [2027-12-27, 2027-12-28]
  - workspace: Finance
    pipeline: fx_rates
    within: 45m # of each scheduled time
    require: no_failed_activities
  - name: board-pack
    workspace: Finance
    pipeline: board_pack
    starts: "05:00" # triggered by Airflow, so it has no Fabric schedule
    by: "08:00"
    timezone: Europe/London

poll:
  interval: 30s
  settle: 60s # from a run's end to the first read of its activities
  discovery: 15m # for new pipelines; the default is at most 30 intervals

sources:
  spark_sessions: true # standalone Spark sessions
  warehouse: true # warehouse queries, from workspace monitoring
  activity_log: true # activities of historical runs, from workspace monitoring

storage:
  path: data # a directory on a local disk
  retention: 90d

metrics:
  max_detailed_pipelines: 200
  initial_window: 0s # count only the runs that end after a workspace was discovered

# A table of capacity events adds utilisation and throttling to each slow run's evidence.
# capacity:
#   uri: https://trd-example.z1.kusto.fabric.microsoft.com
#   database: Capacity
#   table: CapacityEventsRaw
