//! The descriptor of every metric, in exposition order. `docs/metrics.md` has the same list.

use strum::{Display, EnumIter};

/// A Prometheus metric type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "snake_case")]
pub enum MetricKind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Clone, Copy, Debug)]
pub struct Descriptor {
    pub name: &'static str,
    /// Must contain no double quote or backslash, which OpenMetrics requires to be escaped.
    pub help: &'static str,
    pub kind: MetricKind,
    /// The label names of every series, excluding a histogram's `le`.
    pub labels: &'static [&'static str],
    /// Whether the series also carry their workspace's `labels` from the config.
    pub has_custom_labels: bool,
}

/// Each entry is `Variant: Type "name" [labels] "help";`. `+ custom` after the labels sets
/// [`Descriptor::has_custom_labels`].
macro_rules! define_metrics {
    ($(
        $variant:ident: $kind:ident $name:literal
        [$($label:ident),*] $(+ $custom:ident)? $help:literal;
    )*) => {
        /// Identifies a metric family.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
        pub enum Metric {
            $(#[doc = $help] $variant,)*
        }

        impl Metric {
            pub fn descriptor(self) -> &'static Descriptor {
                match self {
                    $(Self::$variant => const {
                        &Descriptor {
                            name: $name,
                            help: $help,
                            kind: MetricKind::$kind,
                            labels: &[$(stringify!($label)),*],
                            has_custom_labels: !stringify!($($custom)?).is_empty(),
                        }
                    },)*
                }
            }
        }
    };
}

impl Metric {
    pub fn name(self) -> &'static str {
        self.descriptor().name
    }

    pub fn kind(self) -> MetricKind {
        self.descriptor().kind
    }
}

define_metrics! {
    StartDelay: Histogram "fabric_pipeline_start_delay_seconds" [workspace, pipeline]
        "Actual start time minus scheduled time of each scheduled run.";
    IdleShare: Histogram "fabric_pipeline_idle_share_ratio" [workspace, pipeline]
        "Fraction of each run's activity span in which no work activity was running.";
    QueuedDuration: Histogram "fabric_pipeline_queued_duration_seconds" [workspace, pipeline, queue]
        "Duration of each wait in a Spark, integration runtime or Copy queue.";
    HcReuse: Histogram "fabric_pipeline_hc_reuse_ratio" [workspace, pipeline]
        "Fraction of each run's high-concurrency notebooks that reused a Spark session.";
    RunDuration: Histogram "fabric_pipeline_run_duration_seconds" [workspace, pipeline]
        "Duration of each completed or failed run.";
    Runs: Counter "fabric_pipeline_runs_total" [workspace, pipeline, status]
        "Number of finished runs, by status.";
    HcNotebooks: Counter "fabric_pipeline_hc_notebooks_total" [workspace, pipeline, session]
        "Number of notebooks that created or attached to a high-concurrency Spark session.";
    LayerTime: Counter "fabric_pipeline_layer_seconds_total" [workspace, pipeline, layer]
        "Total time from each run's scheduled time to its end, by layer.";
    SparkPhaseTime: Counter "fabric_pipeline_spark_phase_seconds_total" [workspace, pipeline, phase]
        "Total time of the Spark sessions that runs created, by phase.";
    CopyTime: Counter "fabric_pipeline_copy_seconds_total" [workspace, pipeline, step]
        "Total time of Copy activities, by step.";
    Cost: Counter "fabric_pipeline_cu_seconds_total" [workspace, pipeline, meter]
        "Estimated CU seconds billed to the pipeline, by meter. Excludes Spark, dataflow, \
         warehouse, semantic model and child run compute, and copies of unknown cost.";
    RoundingWaste: Counter "fabric_pipeline_rounding_waste_cu_seconds_total" [workspace, pipeline]
        "Estimated CU seconds billed for copies beyond their actual durations. Excludes copies of \
         unknown cost or units.";
    SparkMeasured: Counter "fabric_pipeline_spark_measured_seconds_total" [workspace, pipeline]
        "Total Spark application time for which core usage is known.";
    SparkEfficient: Counter "fabric_pipeline_spark_efficient_seconds_total" [workspace, pipeline]
        "Total measured Spark application time, weighted by core efficiency.";
    SparkExecutorIdle: Counter "fabric_pipeline_spark_executor_idle_seconds_total"
        [workspace, pipeline]
        "Total measured Spark application time in which executors were idle.";

    PipelineInfo: Gauge "fabric_pipeline_info"
        [workspace, pipeline, pipeline_id, workspace_id, capacity_id] + custom
        "Always 1. The labels give the pipeline, workspace and capacity IDs.";
    LastSuccess: Gauge "fabric_pipeline_last_success_timestamp_seconds" [workspace, pipeline]
        "Unix time at which the latest completed run ended.";
    LastDuration: Gauge "fabric_pipeline_last_run_duration_seconds" [workspace, pipeline]
        "Duration of the latest completed or failed run.";
    LastLayers: Gauge "fabric_pipeline_last_run_layer_seconds" [workspace, pipeline, layer]
        "Time in each known layer of the latest analysed run.";
    RunningSince: Gauge "fabric_pipeline_running_since_timestamp_seconds" [workspace, pipeline]
        "Unix time at which the oldest run in progress started.";

    Regression: Gauge "fabric_pipeline_regression" [workspace, pipeline, measure, layer] + custom
        "1 while the measure has an open regression. The layer label is the layer that grew most.";
    RegressionSince: Gauge "fabric_pipeline_regression_since_timestamp_seconds"
        [workspace, pipeline, measure]
        "Unix time at which the open regression was detected.";
    RegressionActivity: Gauge "fabric_pipeline_regression_activity_growth_seconds"
        [workspace, pipeline, measure, activity]
        "Increase in the time of the activity that grew most in the open regression.";
    RegressionLearning: Gauge "fabric_pipeline_regression_learning" [workspace, pipeline]
        "1 while the pipeline has too few runs for a duration baseline.";
    RecentPercentile: Gauge "fabric_pipeline_recent_seconds"
        [workspace, pipeline, measure, percentile]
        "Exact percentile of the measure over the recent runs.";
    BaselinePercentile: Gauge "fabric_pipeline_baseline_seconds"
        [workspace, pipeline, measure, percentile]
        "Exact percentile of the measure over the baseline runs.";

    DeadlineState: Gauge "fabric_pipeline_deadline_state"
        [workspace, pipeline, deadline, state] + custom
        "1 for the deadline's current state, 0 for the other states.";
    DeadlineOpens: Gauge "fabric_pipeline_deadline_opens_timestamp_seconds"
        [workspace, pipeline, deadline] + custom
        "Unix time of the expected run start in the deadline's current window.";
    DeadlineDue: Gauge "fabric_pipeline_deadline_due_timestamp_seconds"
        [workspace, pipeline, deadline] + custom
        "Unix time at which the deadline's current window is due.";
    PredictedFinish: Gauge "fabric_pipeline_deadline_predicted_finish_timestamp_seconds"
        [workspace, pipeline, deadline] + custom
        "Unix time at which the current window's run is predicted to end.";
    UrgentFrom: Gauge "fabric_pipeline_deadline_urgent_from_timestamp_seconds"
        [workspace, pipeline, deadline] + custom
        "Unix time after which an unknown or misconfigured deadline state is critical.";

    WorkspaceInfo: Gauge "fabric_workspace_info"
        [workspace, workspace_id, capacity_id, run_source] + custom
        "Always 1. The labels give the workspace and capacity IDs and the source of runs.";
    CapacityPaused: Gauge "fabric_workspace_capacity_paused" [workspace]
        "1 while Fabric reports that the workspace's capacity is paused.";
    QueryDuration: Histogram "fabric_warehouse_query_duration_seconds" [workspace, warehouse]
        "Duration of each finished Warehouse query.";
    Queries: Counter "fabric_warehouse_queries_total" [workspace, warehouse, status]
        "Number of finished Warehouse queries, by status.";
    CapacityInfo: Gauge "fabric_capacity_info" [capacity_id, capacity]
        "Always 1. The capacity label is the display name.";
    Utilisation: Gauge "fabric_capacity_utilisation_ratio" [capacity_id]
        "Smoothed CU usage divided by the capacity's size.";
    Throttling: Gauge "fabric_capacity_throttling_ratio" [capacity_id, limit]
        "Fraction of future capacity already consumed, by limit. Throttling starts above 1.";
    CapacityState: Gauge "fabric_capacity_state" [capacity_id, state, reason]
        "1 for the capacity's latest state.";
    CapacityReadingTime: Gauge "fabric_capacity_reading_timestamp_seconds" [capacity_id]
        "Unix time of the end of the capacity's latest usage reading.";

    SourceUp: Gauge "fabric_exporter_source_up" [workspace, source]
        "1 if the latest poll of the source succeeded, 0 if it failed.";
    SourceLastSuccess: Gauge "fabric_exporter_source_last_success_timestamp_seconds"
        [workspace, source]
        "Unix time of the latest successful poll of the source.";
    EvidenceUp: Gauge "fabric_exporter_evidence_up" [workspace, evidence]
        "1 if the latest poll of the optional evidence source succeeded, 0 if it failed.";
    EvidenceLastSuccess: Gauge "fabric_exporter_evidence_last_success_timestamp_seconds"
        [workspace, evidence]
        "Unix time of the latest successful poll of the optional evidence source.";
    DiscoveryUp: Gauge "fabric_exporter_discovery_up" []
        "1 if the latest workspace listing succeeded, which requires valid credentials, else 0.";
    DiscoveryLastSuccess: Gauge "fabric_exporter_discovery_last_success_timestamp_seconds" []
        "Unix time of the latest successful workspace listing.";
    LedgerUp: Gauge "fabric_exporter_ledger_up" []
        "1 if the ledger can be read and written and alerts can be evaluated, else 0.";
    CatchingUp: Gauge "fabric_exporter_catching_up" [workspace]
        "1 while runs from before the exporter's start are still being read.";
    Backlog: Gauge "fabric_exporter_backlog_runs" [workspace]
        "Number of finished runs whose activities have not been fetched yet.";
    HistoryBacklog: Gauge "fabric_exporter_history_backlog_runs" [workspace]
        "Number of backlog runs that ended before counting began.";
    HistoryGaps: Counter "fabric_exporter_history_gaps_total" [workspace]
        "Number of times that a source had dropped runs before the exporter read them.";
    Requests: Counter "fabric_exporter_requests_total" [api, code]
        "Number of requests sent to Fabric, including retries, by API and HTTP status.";
    Quota: Gauge "fabric_exporter_quota_requests" []
        "Configured limit on Fabric REST requests per minute.";
    ThrottledTime: Counter "fabric_exporter_throttled_seconds_total" []
        "Total time for which an HTTP 429 response had paused at least one API.";
    ClockOffset: Gauge "fabric_exporter_clock_offset_seconds" []
        "The exporter's clock minus the Date header of Fabric's latest response.";
    UnreadableItems: Counter "fabric_exporter_unreadable_items_total" [api]
        "Number of response items that could not be parsed.";
    Refusals: Counter "fabric_exporter_refusals_total" [api]
        "Number of responses rejected for exceeding a limit on bytes, pages or rows.";
    TaskDuration: Histogram "fabric_exporter_task_duration_seconds" [task]
        "Duration of each execution of a background task.";
    TaskFailures: Counter "fabric_exporter_task_failures_total" [task]
        "Number of failed executions of a background task.";
    PollInterval: Gauge "fabric_exporter_poll_interval_seconds" []
        "Configured interval between polls of Fabric.";
    SnapshotTime: Gauge "fabric_exporter_snapshot_timestamp_seconds" []
        "Unix time of the latest successful evaluation of the deadlines.";
    ReloadSuccessful: Gauge "fabric_exporter_config_last_reload_successful" []
        "1 if the latest config reload succeeded, 0 if it failed.";
    ReloadTime: Gauge "fabric_exporter_config_last_reload_success_timestamp_seconds" []
        "Unix time at which the config in use was loaded.";
    BuildInfo: Gauge "fabric_exporter_build_info" [version]
        "Always 1. The version label is the exporter's version.";
    WebInfo: Gauge "fabric_exporter_web_info" [url]
        "Always 1. The url label is the external URL of the exporter's pages.";
    Simulated: Gauge "fabric_exporter_simulated" []
        "1 if the tenant is simulated, else 0.";

    ProcessCpu: Counter "process_cpu_seconds_total" []
        "Total user and system CPU time in seconds.";
    ProcessResidentMemory: Gauge "process_resident_memory_bytes" []
        "Resident memory size in bytes.";
    ProcessVirtualMemory: Gauge "process_virtual_memory_bytes" []
        "Virtual memory size in bytes.";
    ProcessOpenFds: Gauge "process_open_fds" []
        "Number of open file descriptors.";
    ProcessMaxFds: Gauge "process_max_fds" []
        "Maximum number of open file descriptors.";
    ProcessThreads: Gauge "process_threads" []
        "Number of operating system threads.";
    ProcessStartTime: Gauge "process_start_time_seconds" []
        "Unix time at which the process started.";
}
