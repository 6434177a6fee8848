//! The standard process metrics, from Linux's `/proc`.

use procfs::process::{LimitValue, Process};

use crate::metrics::Metric;
use crate::metrics::sample::{Labels, MetricFamilies};

/// Adds the metrics that can be read. A sandbox may hide part or all of `/proc`.
pub fn add_process_metrics(families: &mut MetricFamilies) {
    if let Err(error) = try_add_process_metrics(families) {
        tracing::debug!(%error, "cannot read the process metrics");
    }
}

fn try_add_process_metrics(families: &mut MetricFamilies) -> procfs::ProcResult<()> {
    let (process, no_labels) = (Process::myself()?, &Labels::default());
    let stat = process.stat()?;
    let to_seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
    families.add_sample(Metric::ProcessCpu, no_labels, to_seconds(stat.utime + stat.stime));
    families.add_sample(Metric::ProcessResidentMemory, no_labels, stat.rss * procfs::page_size());
    families.add_sample(Metric::ProcessVirtualMemory, no_labels, stat.vsize);
    families.add_sample(Metric::ProcessThreads, no_labels, stat.num_threads as f64);
    families.add_sample(Metric::ProcessOpenFds, no_labels, process.fd_count()? as f64);
    if let LimitValue::Value(limit) = process.limits()?.max_open_files.soft_limit {
        families.add_sample(Metric::ProcessMaxFds, no_labels, limit);
    }
    families.add_sample(
        Metric::ProcessStartTime,
        no_labels,
        procfs::boot_time_secs()? as f64 + to_seconds(stat.starttime),
    );
    Ok(())
}
