//! Fetches the Livy sessions of a run's notebooks and Spark jobs, with their History Server data.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::{StreamExt, stream};

use super::MAX_CONCURRENCY;
use crate::fabric::{self, ApplicationAddress, ErrorKind, FabricClient};
use crate::model::{
    ActivityKind, LivyId, RunDetail, Session, SparkApplication, SparkItem, SparkItemKind,
    WorkspaceId,
};

/// The data to fetch for each session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionDepth {
    /// Timestamps, the application and its jobs.
    Timing,
    /// Also the core usage, if the session has ended and this run created it.
    Usage,
}

/// The outcome of fetching a run's sessions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SessionFetchOutcome {
    /// The number of sessions that were fetched, including those for which Fabric returned 404.
    pub fetched_count: usize,
    /// The first failure. Data fetched before it is kept.
    pub error: Option<fabric::Error>,
}

/// Adds the session data that `detail` lacks, and refreshes the sessions that had not ended.
///
/// A 404 is not an error: Fabric expires old sessions, and does not record every session.
pub async fn fetch_sessions(
    fabric: &FabricClient,
    workspace: WorkspaceId,
    detail: &mut RunDetail,
    depth: SessionDepth,
) -> SessionFetchOutcome {
    let pending_fetches = list_pending_fetches(workspace, detail, depth);
    // Stop at a transient failure, because further requests would only consume the quota.
    let has_failed = AtomicBool::new(false);
    let fetches: Vec<SessionFetch> = stream::iter(pending_fetches)
        .take_while(|_| ready(!has_failed.load(Ordering::Relaxed)))
        .map(|mut fetch| async {
            fetch.error = fetch
                .fetch_missing_data(fabric)
                .await
                .err()
                .filter(|error| error.kind() != ErrorKind::NotFound);
            has_failed.fetch_or(
                fetch.error.as_ref().is_some_and(fabric::Error::is_transient),
                Ordering::Relaxed,
            );
            fetch
        })
        .buffer_unordered(MAX_CONCURRENCY)
        .collect()
        .await;

    let mut outcome = SessionFetchOutcome::default();
    let mut sessions: BTreeMap<_, _> =
        detail.sessions.drain(..).map(|session| (session.id, session)).collect();
    for SessionFetch { id, session, error, .. } in fetches {
        sessions.extend(session.map(|session| (id, session)));
        outcome.fetched_count += usize::from(error.is_none());
        outcome.error = outcome.error.or(error);
    }
    detail.sessions = sessions.into_values().collect();
    outcome
}

/// One session to fetch, with the data fetched so far.
struct SessionFetch {
    id: LivyId,
    item: SparkItem,
    includes_usage: bool,
    session: Option<Session>,
    error: Option<fabric::Error>,
}

fn list_pending_fetches(
    workspace: WorkspaceId,
    detail: &RunDetail,
    depth: SessionDepth,
) -> Vec<SessionFetch> {
    let mut fetches = BTreeMap::new();
    for activity in &detail.activities {
        let Some(spark_output) = activity.spark_output() else { continue };
        let (Some(id), Some(item)) = (spark_output.session, spark_output.item) else { continue };
        let is_creator = activity.get_created_session().is_some();
        // A shared session is listed under the notebook that opened it.
        if is_creator || !fetches.contains_key(&id) {
            let kind = match activity.kind() {
                ActivityKind::SparkJob => SparkItemKind::SparkJob,
                _ => SparkItemKind::Notebook,
            };
            let item = SparkItem {
                workspace: spark_output.workspace.unwrap_or(workspace),
                id: item,
                kind,
            };
            let includes_usage = is_creator && depth == SessionDepth::Usage;
            let session = detail.find_session(id).cloned();
            fetches.insert(id, SessionFetch { id, item, includes_usage, session, error: None });
        }
    }
    fetches.into_values().filter(|fetch| !fetch.is_complete()).collect()
}

impl SessionFetch {
    fn is_complete(&self) -> bool {
        let lacks_usage = |session: &Session| self.includes_usage && session.is_usage_missing();
        self.session.as_ref().is_some_and(|session| session.is_complete() && !lacks_usage(session))
    }

    /// Stores each response as it arrives, so that a later failure does not discard it.
    async fn fetch_missing_data(&mut self, fabric: &FabricClient) -> fabric::Result<()> {
        let session = match &mut self.session {
            Some(session) if session.ended => session,
            slot => {
                let fetched_session = fabric.get_session(self.item, self.id).await?;
                let application =
                    slot.take().and_then(|previous_session| previous_session.application);
                slot.insert(Session { application, ..fetched_session })
            }
        };
        let Some(id) = session.application_id.clone() else { return Ok(()) };
        let address = ApplicationAddress { item: self.item, session: self.id, id: &id };

        if !session.has_history() {
            let Some(latest_attempt) = fabric.get_application(address).await? else {
                return Ok(());
            };
            let jobs = fabric.list_spark_jobs(address, &latest_attempt).await;
            // Previously fetched jobs stay with the application record that was fetched with them.
            if jobs.is_ok()
                || session
                    .application
                    .as_ref()
                    .is_none_or(|previous_application| previous_application.jobs.is_none())
            {
                let jobs = jobs.as_ref().ok().cloned().flatten();
                session.application = Some(SparkApplication { jobs, ..latest_attempt });
            }
            jobs?;
        }
        let finished_application =
            session.application.as_ref().filter(|application| application.end.is_some());
        if let Some(application) =
            finished_application.filter(|_| self.includes_usage && session.ended)
        {
            // Core usage is optional evidence, so a failure to fetch it must not delay the run.
            session.usage = fabric.get_core_usage(address, application).await.ok().flatten();
        }
        Ok(())
    }
}
