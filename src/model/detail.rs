//! The activities, Spark sessions and child runs of one run.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Activity, ChildLink, LivyId, RunId, Seconds, Session, WorkspaceId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunDetail {
    pub origin: ActivitySource,
    /// Deduplicated, and ordered by start and then name.
    pub activities: Vec<Activity>,
    /// The readable sessions of its notebooks and Spark jobs, ordered by ID.
    pub sessions: Vec<Session>,
    /// Child runs that no run source lists, which are therefore stored with their parent.
    pub children: Vec<ChildRun>,
    /// The fetch time, if the run was still active. It is the provisional end of active activities.
    pub provisional_at: Option<Timestamp>,
}

impl RunDetail {
    /// Finds the session `id`, if it was readable.
    pub fn find_session(&self, id: LivyId) -> Option<&Session> {
        let index = self.sessions.binary_search_by_key(&id, |session| session.id).ok()?;
        self.sessions.get(index)
    }

    /// Iterates over the sessions that its activities created, whether or not they were readable.
    pub fn iter_created_sessions(&self) -> impl Iterator<Item = LivyId> {
        self.activities.iter().filter_map(Activity::get_created_session)
    }

    /// Returns the activities that started child runs, slowest first. The slowest execution of each
    /// activity name precedes the second slowest of any name.
    pub fn rank_children_by_duration(&self) -> Vec<(&Activity, ChildLink)> {
        let get_duration = |activity: &Activity| {
            Seconds::between(activity.start, activity.end.unwrap_or(Timestamp::MAX))
        };
        let links =
            self.activities.iter().filter_map(|activity| Some((activity, *activity.child_link()?)));
        let mut counts_by_name: HashMap<_, usize> = HashMap::new();
        let ranked_links = links
            .sorted_by_key(|(activity, _)| Reverse(get_duration(activity)))
            .map(|(activity, link)| {
                let rank = counts_by_name.entry(&activity.name).or_default();
                *rank += 1;
                (*rank, (activity, link))
            });
        ranked_links.sorted_by_key(|&(rank, _)| rank).map(|(_, child)| child).collect()
    }
}

/// The API from which a run's activities were read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActivitySource {
    /// `queryactivityruns`, with outputs.
    #[default]
    Rest,
    /// The monitoring database's activity log. It has no outputs, so queue time is unknown.
    ActivityLog,
}

/// The detail of a run that a parent's activity started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildRun {
    pub id: RunId,
    pub workspace: WorkspaceId,
    pub detail: RunDetail,
}
