//! The state that the daemon's tasks share with the web server and the pages.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;
use url::Url;

use crate::alerting::AlertSnapshot;
use crate::metrics::{DaemonStatus, MetricsSnapshot, Publication};
use crate::model::Health;

/// The latest publication and the daemon's status. Clones share them, and they outlive a reload.
#[derive(Clone, Debug, Default)]
pub struct AppState {
    publication: watch::Sender<Option<Publication>>,
    daemon_status: watch::Sender<DaemonStatus>,
}

impl AppState {
    /// Creates the state of a daemon that polls a simulated tenant.
    pub fn simulated() -> Self {
        let status = DaemonStatus { is_simulated: true, ..DaemonStatus::default() };
        Self { daemon_status: watch::Sender::new(status), ..Self::default() }
    }

    /// `None` until the ledger has been read once.
    pub fn snapshot(&self) -> Option<Arc<MetricsSnapshot>> {
        self.publication.borrow().as_ref().map(|publication| Arc::clone(&publication.snapshot))
    }

    /// The deadlines and regressions that [`Self::snapshot`] contains.
    pub fn alerts(&self) -> Option<Arc<AlertSnapshot>> {
        self.publication.borrow().as_ref().map(|publication| Arc::clone(&publication.alerts))
    }

    /// The health that [`Self::snapshot`] contains.
    pub fn health(&self) -> Arc<Health> {
        self.publication
            .borrow()
            .as_ref()
            .map_or_default(|publication| Arc::clone(&publication.health))
    }

    pub fn is_simulated(&self) -> bool {
        self.daemon_status.borrow().is_simulated
    }

    /// Whether the latest reload failed, so that an older config is in use.
    pub fn has_failed_reload(&self) -> bool {
        self.daemon_status.borrow().has_failed_reload
    }

    /// Sets the base URL of the pages, for links in alerts.
    pub fn set_external_url(&self, url: &Url) {
        let url = url.as_str().trim_end_matches('/').to_owned();
        self.daemon_status.send_modify(|status| status.external_url = Some(url));
    }

    /// Records the result of loading the config at `now`.
    pub fn record_reload(&self, is_success: bool, now: Timestamp) {
        self.daemon_status.send_modify(|status| {
            status.has_failed_reload = !is_success;
            if is_success {
                status.config_loaded_at = Some(now);
            }
        });
    }

    pub(crate) fn publication_sender(&self) -> watch::Sender<Option<Publication>> {
        self.publication.clone()
    }

    pub(crate) fn subscribe_to_daemon_status(&self) -> watch::Receiver<DaemonStatus> {
        self.daemon_status.subscribe()
    }
}
