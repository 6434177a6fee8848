//! Records that only deadline evaluation uses: activity outcomes and capacity pauses.

use jiff::Timestamp;

use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::{
    ActivityOutcomes, CapacityPause, CheckProgress, PipelineKey, StalledCheck, WorkspaceId,
};

const LAST_FETCH_KEY: &str = "last activity outcome fetched at";

fn format_stalled_check_key(key: PipelineKey) -> String {
    format!("stalled activity check of {}", key.0)
}

fn format_outcomes_key(key: PipelineKey) -> String {
    format!("activity outcomes of {}", key.0)
}

fn format_pause_key(id: WorkspaceId) -> String {
    format!("capacity pause of {id}")
}

impl ReadTransaction<'_> {
    /// Returns the activity outcomes that were fetched for the deadlines of the pipeline `key`.
    pub fn get_activity_outcomes(&self, key: PipelineKey) -> Result<ActivityOutcomes> {
        Ok(self.get_rebuildable_metadata(&format_outcomes_key(key))?.unwrap_or_default())
    }

    pub fn get_check_progress(&self, key: PipelineKey) -> Result<CheckProgress> {
        Ok(CheckProgress {
            stalled_check: self.get_rebuildable_metadata(&format_stalled_check_key(key))?.flatten(),
            last_fetch_at: self.get_rebuildable_metadata(LAST_FETCH_KEY)?,
        })
    }

    /// Returns the latest capacity pause of the workspace `id`.
    pub fn get_capacity_pause(&self, id: WorkspaceId) -> Result<Option<CapacityPause>> {
        self.get_rebuildable_metadata(&format_pause_key(id))
    }
}

impl WriteTransaction<'_> {
    /// Replaces the activity outcomes of a pipeline's deadlines, after a fetch at `now`.
    pub fn save_activity_outcomes(
        &self,
        key: PipelineKey,
        outcomes: &ActivityOutcomes,
        now: Timestamp,
    ) -> Result<()> {
        self.save_metadata(LAST_FETCH_KEY, &now)?;
        self.save_metadata(&format_stalled_check_key(key), &None::<StalledCheck>)?;
        self.save_metadata(&format_outcomes_key(key), outcomes)
    }

    /// Records an attempt that fetched none of a pipeline's activity outcomes.
    pub fn save_stalled_check(&self, key: PipelineKey, stalled_check: StalledCheck) -> Result<()> {
        self.save_metadata(&format_stalled_check_key(key), &stalled_check)
    }

    /// Replaces the latest pause of a workspace's capacity.
    pub fn save_capacity_pause(&self, id: WorkspaceId, pause: &CapacityPause) -> Result<()> {
        self.save_metadata(&format_pause_key(id), pause)
    }
}
