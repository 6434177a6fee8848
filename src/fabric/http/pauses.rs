//! Tracks which requests must wait after a 429 response.
//!
//! Each Fabric API has its own rate limit in addition to the identity's shared limit. A 429 pauses
//! the API that sent it. Only a 429 from a second API during that pause indicates the shared limit.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Priority;
use crate::fabric::Api;
use crate::model::{Interval, Seconds};

/// The pauses that 429 responses have requested.
#[derive(Clone, Debug, Default)]
pub(in crate::fabric) struct RateLimitPauses(BTreeMap<PauseScope, Interval>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum PauseScope {
    Api(Api),
    /// Livy and the History Server are one service, so they do not count as two APIs.
    Spark,
    All,
}

impl From<Api> for PauseScope {
    fn from(api: Api) -> Self {
        if api.is_spark() { Self::Spark } else { Self::Api(api) }
    }
}

impl RateLimitPauses {
    /// Pauses `api` for `duration`. Returns the time that this adds to the union of all pauses.
    pub fn add_pause(&mut self, api: Api, duration: Seconds, now: Timestamp) -> Seconds {
        // A pause that starts in the future predates a backward step of the clock.
        self.0.retain(|_, pause| pause.contains(now));
        let latest_end = self.0.values().map(|pause| pause.end).fold(now, Timestamp::max);
        let scope = PauseScope::from(api);
        let other_pauses = self
            .0
            .iter()
            .filter(|&(&other_scope, _)| other_scope != scope && other_scope != PauseScope::All);
        // The shared limit is indicated only for as long as both APIs are paused.
        let shared_end = other_pauses.map(|(_, pause)| pause.end.min(now + duration)).max();
        for (scope, end) in [(scope, Some(now + duration)), (PauseScope::All, shared_end)] {
            if let Some(end) = end {
                let pause = self.0.entry(scope).or_insert(Interval::new(now, now));
                pause.end = pause.end.max(end);
            }
        }
        Seconds::between(latest_end, now + duration)
    }

    /// Returns the remaining pause for a request to `api` with `priority`, if any.
    pub fn get_remaining_pause(
        &self,
        api: Api,
        priority: Priority,
        now: Timestamp,
    ) -> Option<Seconds> {
        // Deadline listings use the job scheduler's separate limit, and wait only for its own 429.
        let shared_scope = (priority != Priority::DeadlineListing).then_some(PauseScope::All);
        let pauses =
            [api.into()].into_iter().chain(shared_scope).filter_map(|scope| self.0.get(&scope));
        let end = pauses.filter(|pause| pause.contains(now)).map(|pause| pause.end).max()?;
        Some(Seconds::between(now, end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const MINUTE: Seconds = Seconds::from_minutes(1);

    #[test]
    fn spark_rate_limit_pauses_only_spark_apis() {
        let mut pauses = RateLimitPauses::default();
        assert_eq!(pauses.add_pause(Api::LivySessions, MINUTE, NOW), MINUTE);
        assert_eq!(
            pauses.get_remaining_pause(Api::SparkHistory, Priority::NewRuns, NOW),
            Some(MINUTE)
        );
        assert_eq!(pauses.add_pause(Api::SparkHistory, MINUTE, NOW), Seconds::ZERO);
        assert_eq!(pauses.get_remaining_pause(Api::JobInstances, Priority::Deadline, NOW), None);
    }

    #[test]
    fn second_rate_limited_api_pauses_all_but_deadline_listings() {
        let mut pauses = RateLimitPauses::default();
        pauses.add_pause(Api::Items, MINUTE, NOW);
        pauses.add_pause(Api::ActivityRuns, Seconds::new(20), NOW);
        let get_remaining_pause =
            |priority| pauses.get_remaining_pause(Api::JobInstances, priority, NOW);
        assert_eq!(get_remaining_pause(Priority::NewRuns), Some(Seconds::new(20)));
        assert_eq!(get_remaining_pause(Priority::DeadlineListing), None);
    }

    #[test]
    fn long_spark_pause_does_not_extend_shared_pause() {
        let mut pauses = RateLimitPauses::default();
        pauses.add_pause(Api::Items, Seconds::new(4), NOW);
        pauses.add_pause(Api::LivySessions, Seconds::from_minutes(10), NOW);
        let remaining_pause =
            pauses.get_remaining_pause(Api::ActivityRuns, Priority::ActivityCheck, NOW);
        assert_eq!(remaining_pause, Some(Seconds::new(4)));
    }

    #[test]
    fn pause_ends_on_expiry_or_backward_clock_step() {
        let mut pauses = RateLimitPauses::default();
        pauses.add_pause(Api::Items, MINUTE, NOW);
        for now in [NOW + MINUTE, NOW - MINUTE] {
            assert_eq!(pauses.get_remaining_pause(Api::Items, Priority::NewRuns, now), None);
        }
    }
}
