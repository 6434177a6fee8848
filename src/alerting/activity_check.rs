//! Checks a stored run against its deadline's `require` setting.

use crate::analysis::deadline::{ActivityCheckResult, RunTreeCache};
use crate::ledger::{ReadTransaction, Result};
use crate::model::policy::CompletionRequirement;
use crate::model::{PipelineKey, Run, RunStatus};

pub(super) fn check_requirement(
    reader: &ReadTransaction,
    cache: &mut RunTreeCache,
    requirement: CompletionRequirement,
    key: PipelineKey,
    run: &Run,
) -> Result<ActivityCheckResult> {
    if requirement == CompletionRequirement::Completed || run.status != RunStatus::Completed {
        return Ok(ActivityCheckResult::Passed);
    }
    Ok(cache
        .check_run(run, || reader.get_activity_outcomes(key), |id| reader.get_run_detail(id))?
        .result)
}
