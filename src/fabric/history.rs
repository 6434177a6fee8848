//! The Spark History Server API: a session's application, jobs and core usage.

use jiff::Timestamp;
use url::Url;

use super::http::Request;
use super::wire::{Code, FromJson, ListItem, ParseError, record};
use super::{Api, FabricClient, Result};
use crate::model::{CoreUsage, LivyId, Seconds, SparkApplication, SparkItem, SparkJob};

/// Spark evicts its oldest jobs when it has more than this many.
const RETAINED_JOB_COUNT: u64 = 1000;
/// The totals cover the whole application, so the accompanying time series is requested for a
/// minimal window.
const USAGE_WINDOW: Seconds = Seconds::new(1);

/// The IDs in the URL of a Spark application.
#[derive(Clone, Copy, Debug)]
pub struct ApplicationAddress<'a> {
    /// The item that the session is listed under.
    pub item: SparkItem,
    pub session: LivyId,
    /// The application ID.
    pub id: &'a str,
}

impl FabricClient {
    /// Fetches an application's latest attempt, without its jobs. `None` if it has no attempt.
    pub async fn get_application(
        &self,
        address: ApplicationAddress<'_>,
    ) -> Result<Option<SparkApplication>> {
        self.get_one(
            Api::SparkHistory,
            self.build_session_url(address.item, address.session, &["applications", address.id]),
        )
        .await
    }

    /// Lists an attempt's jobs by submission time. `None` if any are missing, since the first may
    /// be one of them.
    pub async fn list_spark_jobs(
        &self,
        address: ApplicationAddress<'_>,
        attempt: &SparkApplication,
    ) -> Result<Option<Vec<SparkJob>>> {
        let url = self.build_attempt_url(address, attempt, "jobs");
        let batch = self.list_all::<NumberedJob>(Api::SparkHistory, url).await?;
        let max_number = batch.items.iter().filter_map(|job| job.number).max().unwrap_or(0);
        let has_evicted_jobs =
            max_number >= RETAINED_JOB_COUNT && max_number > batch.items.len() as u64;
        let mut jobs: Vec<_> =
            batch.items.into_iter().map(|numbered_job| numbered_job.job).collect();
        jobs.sort();
        Ok((batch.unreadable_count == 0 && !has_evicted_jobs).then_some(jobs))
    }

    /// Fetches the core usage of a finished attempt. `None` if Fabric's totals are implausible.
    pub async fn get_core_usage(
        &self,
        address: ApplicationAddress<'_>,
        attempt: &SparkApplication,
    ) -> Result<Option<CoreUsage>> {
        let mut url = self.build_attempt_url(address, attempt, "resourceUsage");
        if let Some(start) = attempt.start {
            url.query_pairs_mut()
                .append_pair("start", &start.as_millisecond().to_string())
                .append_pair("end", &(start + USAGE_WINDOW).as_millisecond().to_string());
        }
        Ok(self
            .send_request::<WireUsage>(&Request::get(Api::SparkHistory, url))
            .await?
            .into_core_usage())
    }

    /// The URL includes the attempt ID only if the application has several attempts.
    fn build_attempt_url(
        &self,
        address: ApplicationAddress<'_>,
        attempt: &SparkApplication,
        resource: &str,
    ) -> Url {
        match attempt.attempt_id.as_deref().filter(|_| attempt.attempts > 1) {
            Some(id) => self.build_session_url(
                address.item,
                address.session,
                &["applications", address.id, id, resource],
            ),
            None => self.build_session_url(
                address.item,
                address.session,
                &["applications", address.id, resource],
            ),
        }
    }
}

record! {
    pub(super) struct WireApplication {
        "attempts" => attempts: Vec<Option<Attempt>>,
    }

    struct Attempt {
        "attemptId" => id: Code,
        "startTime" => start: Timestamp,
        "endTime" => end: Timestamp,
        "completed" => is_completed: bool,
    }

    struct WireJob {
        "jobId" => number: u64,
        "submissionTime" => start: Timestamp,
        "completionTime" => end: Timestamp,
    }

    struct WireUsage {
        "duration" => milliseconds: f64,
        "idleTime" => idle_milliseconds: f64,
        "coreEfficiency" => efficiency: f64,
        "capacityExceeded" => has_too_many_tasks: bool,
    }
}

impl ListItem for SparkApplication {
    type Wire = WireApplication;

    fn from_wire(wire: WireApplication) -> Result<Option<Self>, ParseError> {
        let attempts = wire.attempts.ok_or("an application without attempts")?;
        let attempt_count = attempts.len() as u32;
        // Spark lists the latest attempt first, which breaks ties between start times.
        let latest_attempt =
            attempts.into_iter().flatten().rev().max_by_key(|attempt| attempt.start);
        Ok(latest_attempt.map(|attempt| Self {
            attempt_id: attempt.id.map(|Code(id)| id),
            attempts: attempt_count,
            start: attempt.start,
            end: attempt.end.filter(|_| attempt.is_completed == Some(true)),
            jobs: None,
        }))
    }
}

struct NumberedJob {
    number: Option<u64>,
    job: SparkJob,
}

impl ListItem for NumberedJob {
    type Wire = WireJob;

    fn from_wire(WireJob { number, start, end }: WireJob) -> Result<Option<Self>, ParseError> {
        Ok(Some(Self { number, job: SparkJob { start, end } }))
    }
}

impl WireUsage {
    fn into_core_usage(self) -> Option<CoreUsage> {
        let duration = Seconds::from_number(self.milliseconds? / 1000.0)?;
        let idle = Seconds::from_number(self.idle_milliseconds? / 1000.0)?;
        let efficiency = self.efficiency?;
        // A duration within `USAGE_WINDOW` would mean that Fabric applied the window to the totals.
        let is_plausible = duration > USAGE_WINDOW && idle <= duration && efficiency <= 1.0;
        let is_complete = self.has_too_many_tasks != Some(true);
        (is_plausible && is_complete).then_some(CoreUsage { duration, idle, efficiency })
    }
}
