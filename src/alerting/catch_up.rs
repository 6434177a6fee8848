//! Whether a workspace's counters are still behind Fabric, so that they may jump.

use crate::ledger::Backlog;
use crate::model::WorkspaceHealth;

/// Up to this many counted runs await their detail in normal operation, because of `poll.settle`.
const MAX_NORMAL_BACKLOG: u32 = 50;

/// `health` is `None` until the workspace is first polled.
pub fn is_catching_up(health: Option<&WorkspaceHealth>, backlog: Backlog) -> bool {
    health.is_none_or(|health| health.reading_history) || backlog.counted > MAX_NORMAL_BACKLOG
}
