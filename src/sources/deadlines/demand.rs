//! The requests that deadlines need at the highest priority, and a warning if they exceed the
//! quota.

use std::collections::HashMap;

use crate::analysis::deadline;
use crate::fabric::Priority;
use crate::model::{PipelineKey, Seconds, WorkspaceId};

/// The listings that deadlines need at present.
#[derive(Default)]
pub struct ListingDemand {
    periods: HashMap<Requester, Seconds>,
    /// The requests per minute in the last warning, while the demand exceeds the quota.
    reported_rate: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Requester {
    Listing(PipelineKey),
    CapacityProbe(WorkspaceId),
}

impl ListingDemand {
    /// Records that `requester` needs a request every `period`, or none. Logs when the total
    /// exceeds its share of `quota`, grows by another tenth, or fits again.
    pub fn set_period(&mut self, requester: Requester, period: Option<Seconds>, quota: u32) {
        let previous_period = match period {
            Some(period) => self.periods.insert(requester, period),
            None => self.periods.remove(&requester),
        };
        if previous_period == period {
            return;
        }
        let rate = deadline::compute_listings_per_minute(self.periods.values().copied());
        if rate <= f64::from(quota) * Priority::DeadlineListing.compute_guaranteed_share() {
            if self.reported_rate.take().is_some() {
                tracing::info!("the quota covers the listings that deadlines need again");
            }
        } else if self.reported_rate.is_none_or(|reported_rate| rate >= reported_rate * 1.1) {
            self.reported_rate = Some(rate);
            tracing::warn!(
                "{} pipelines and paused workspaces with deadlines need {rate:.0} listings a minute, \
                 which fabric.requests_per_minute ({quota}) cannot guarantee, so some may turn \
                 unknown. Raise it or stale_after, or shard",
                self.periods.len()
            );
        }
    }
}
