//! Service behavior that a client must handle: paging, limits, lag and duplicate rows.

/// Service settings. The defaults match the known behavior of Fabric. Times are in seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Behavior {
    /// Entries per page of a REST list.
    pub page_size: usize,
    /// Rows per page of activity runs.
    pub activity_page_size: usize,
    /// Bytes of padding in each Lookup's output.
    pub lookup_bytes: usize,
    /// The maximum number of terminal runs in a pipeline's job list.
    pub max_listed_runs: usize,
    /// The delay before a job instance reports a status change.
    pub status_lag: f64,
    /// Whether requests over Fabric's per-minute limits get a 429.
    pub quotas: bool,
    /// The mean ingestion delay of an Eventhouse row. Each delay is within a third of it.
    pub eventhouse_lag: f64,
    /// The fraction of rows that are delayed by up to ten times `eventhouse_lag`.
    pub late_row_ratio: f64,
    /// The fraction of rows that are ingested twice.
    pub duplicate_row_ratio: f64,
    /// Whether tables record `ingestion_time()`. Without that policy it is null.
    pub ingestion_time: bool,
    /// Whether job events have a `JobScheduleTime`. No known capture has one.
    pub schedule_time: bool,
    /// Whether a run has job events before its final one. That is documented for dataflows only.
    pub active_run_rows: bool,
    /// Whether monitoring databases have the activity log table.
    pub activity_log: bool,
    /// The retention of Eventhouse rows.
    pub retention_days: u32,
    /// The maximum age of a session in the Livy lists.
    pub session_list_days: u32,
    /// The maximum row count of a Kusto result. A larger result ends in a partial failure.
    pub kusto_row_limit: usize,
}

impl Default for Behavior {
    fn default() -> Self {
        Self {
            page_size: 100,
            activity_page_size: 100,
            lookup_bytes: 0,
            max_listed_runs: 100,
            status_lag: 15.0,
            quotas: true,
            eventhouse_lag: 60.0,
            late_row_ratio: 0.02,
            duplicate_row_ratio: 0.05,
            ingestion_time: true,
            schedule_time: true,
            active_run_rows: true,
            activity_log: true,
            retention_days: 30,
            session_list_days: 7,
            kusto_row_limit: 500_000,
        }
    }
}

impl Behavior {
    /// Disables quotas and lag. Paging, caps, duplicate rows and status spellings are unchanged.
    pub fn without_quotas_or_lag() -> Self {
        Self { status_lag: 0.0, quotas: false, eventhouse_lag: 0.0, ..Self::default() }
    }
}
