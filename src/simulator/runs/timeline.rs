//! Finds the runs in a time range without generating the rest of the history.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use super::generate::RunGenerator;
use super::{Run, RunTree, Status};
use crate::simulator::ids::{IdKind, RunKey};
use crate::simulator::rng::Rng;
use crate::simulator::tenant::{Cause, RunScript, Tenant};
use crate::simulator::time::{HOUR, MINUTE, Millis, SECOND};

/// The maximum time by which a run's sessions and rows extend beyond the run.
const MARGIN: Millis = 5 * MINUTE;
/// The maximum number of earlier runs that can delay a run of a pipeline with `has_serial_runs`.
const MAX_QUEUED_RUNS: usize = 4;

/// A cache of large run trees, so that a paginated read does not regenerate one for each page. The
/// `usize` is the total activity count.
#[derive(Debug, Default)]
pub struct RunTreeCache(Mutex<(HashMap<RunKey, RunTree>, usize)>);

impl RunTreeCache {
    const MIN_TREE_ACTIVITIES: usize = 100;
    const MAX_TOTAL_ACTIVITIES: usize = 120_000;

    fn get_or_insert_with(&self, key: RunKey, generate: impl FnOnce() -> Vec<Run>) -> RunTree {
        if let Some(tree) = self.0.lock().0.get(&key) {
            return tree.clone();
        }
        let tree = Arc::new(generate());
        let activity_count: usize = tree.iter().map(|run| run.activities.len()).sum();
        if activity_count >= Self::MIN_TREE_ACTIVITIES {
            let (trees, total_activity_count) = &mut *self.0.lock();
            if *total_activity_count + activity_count > Self::MAX_TOTAL_ACTIVITIES {
                trees.clear();
                *total_activity_count = 0;
            }
            trees.insert(key, tree.clone());
            *total_activity_count += activity_count;
        }
        tree
    }
}

impl Tenant {
    /// Decodes `id` into its run tree, the run's index in that tree, and the id's part number.
    pub(in crate::simulator) fn find_run_tree(
        &self,
        kind: IdKind,
        id: Uuid,
    ) -> Option<(RunTree, usize, usize)> {
        let (key, part_index) = self.ids.decode_id(kind, id)?;
        let state = self.pipelines.get(key.root_index)?;
        let due_time = Millis::from(key.slot) * SECOND;
        let is_existing_run = match key.is_scripted {
            true => (key.slot as usize) < state.scripts.len(),
            false => !self.list_due_times(key.root_index, due_time..due_time + 1).is_empty(),
        };
        let tree = is_existing_run.then(|| self.get_run_tree(RunKey { member_index: 0, ..key }))?;
        (key.member_index < tree.len()).then_some((tree, key.member_index, part_index))
    }

    /// Calls `visitor` on every run under `roots` that has an event in `period`, and on some runs
    /// just outside it.
    pub(in crate::simulator) fn visit_runs<'a>(
        &self,
        roots: impl IntoIterator<Item = &'a usize>,
        period: Range<Millis>,
        mut visitor: impl FnMut(&Run),
    ) {
        let (range_start, range_end) = (period.start - MARGIN, period.end + MARGIN);
        for &root_index in roots {
            let build_key =
                |is_scripted, slot| RunKey { root_index, is_scripted, slot, member_index: 0 };
            for due_time in self.list_due_times(
                root_index,
                range_start - self.compute_max_duration(root_index)..range_end,
            ) {
                self.get_run_tree(build_key(false, (due_time / SECOND) as u32))
                    .iter()
                    .for_each(&mut visitor);
            }
            for (slot, (script, cached_end)) in
                self.pipelines[root_index].scripts.iter().enumerate()
            {
                let get_tree = || self.get_run_tree(build_key(true, slot as u32));
                if script.due_time < range_end
                    && *cached_end.get_or_init(|| get_tree()[0].end) >= range_start
                {
                    get_tree().iter().for_each(&mut visitor);
                }
            }
        }
    }

    /// Scans backward from the end of `period`, doubling the range, until it has `min_count`
    /// values. `collect` appends a run's values with their times. The result is newest first, and
    /// may be longer.
    pub(in crate::simulator) fn collect_newest<T>(
        &self,
        roots: &BTreeSet<usize>,
        period: Range<Millis>,
        min_count: usize,
        collect: impl Fn(&Run, &Range<Millis>, &mut Vec<(Millis, T)>),
    ) -> Vec<(Millis, T)> {
        let lower_bound = period.start.max(self.earliest_due_time - MARGIN);
        let (mut entries, mut range_end, mut range_length) = (Vec::new(), period.end, 2 * HOUR);
        while range_end > lower_bound && entries.len() < min_count {
            let time_range = (range_end - range_length).max(lower_bound)..range_end;
            self.visit_runs(roots, time_range.clone(), |run| {
                collect(run, &time_range, &mut entries)
            });
            (range_end, range_length) = (time_range.start, range_length * 2);
        }
        entries.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        entries
    }

    /// Returns the time from a run's due time to its end, with zero spread.
    pub(in crate::simulator) fn compute_nominal_duration(
        &self,
        root_index: usize,
        causes: &[Cause],
    ) -> Millis {
        let script = RunScript { causes: causes.to_vec(), ..RunScript::from_due_time(0) };
        let key = RunKey { root_index, ..RunKey::default() };
        RunGenerator::new(self, key, &script, 0.0).generate_tree(0)[0].end
    }

    fn list_due_times(&self, root_index: usize, period: Range<Millis>) -> Vec<Millis> {
        let state = &self.pipelines[root_index];
        let versions = state.schedule_versions.iter();
        let mut times: Vec<_> =
            versions.flat_map(|version| version.list_occurrences(period.clone())).collect();
        times.retain(|due_time| !state.excluded_due_times.contains(due_time));
        times.sort_unstable();
        times.dedup();
        times
    }

    /// Returns an upper bound on the time from an unscripted run's due time to its end.
    fn compute_max_duration(&self, root_index: usize) -> Millis {
        let state = &self.pipelines[root_index];
        *state.max_duration.get_or_init(|| {
            let callees = self.pipelines[..=root_index].iter().filter(|callee| {
                !callee.spec.injections.is_empty() && callee.roots.contains(&root_index)
            });
            let injections = callees.flat_map(|callee| &callee.spec.injections);
            let causes: Vec<_> = injections.map(|injection| injection.cause.clone()).collect();
            let queue_length = if state.spec.has_serial_runs { MAX_QUEUED_RUNS + 1 } else { 1 };
            let safety_factor =
                (1.5 + Rng::MAX_DEVIATION * state.spec.spread) * queue_length as f64;
            (self.compute_nominal_duration(root_index, &causes) as f64 * safety_factor) as Millis
        })
    }

    fn get_run_tree(&self, key: RunKey) -> RunTree {
        self.run_cache.get_or_insert_with(key, || {
            let state = &self.pipelines[key.root_index];
            if key.is_scripted {
                let (script, _) = &state.scripts[key.slot as usize];
                return RunGenerator::new(self, key, script, state.spec.spread).generate_tree(0);
            }
            let due_time = Millis::from(key.slot) * SECOND;
            let earlier_due_times = match state.spec.has_serial_runs {
                true => self.list_due_times(
                    key.root_index,
                    due_time - self.compute_max_duration(key.root_index)..due_time,
                ),
                false => Vec::new(),
            };
            let queued_due_times =
                &earlier_due_times[earlier_due_times.len().saturating_sub(MAX_QUEUED_RUNS)..];
            let compute_next_start = |not_before, &due_time| {
                self.generate_unscripted_tree(key.root_index, due_time, not_before)[0].end
                    + 2 * SECOND
            };
            self.generate_unscripted_tree(
                key.root_index,
                due_time,
                queued_due_times.iter().fold(0, compute_next_start),
            )
        })
    }

    fn generate_unscripted_tree(
        &self,
        root_index: usize,
        due_time: Millis,
        not_before: Millis,
    ) -> Vec<Run> {
        let spec = &self.pipelines[root_index].spec;
        let is_failed = Rng::new(&[self.ids.0, due_time as u64, root_index as u64])
            .sample_bool(spec.failure_rate);
        let script = RunScript::from_due_time(due_time).status(if is_failed {
            Status::Failed
        } else {
            Status::Completed
        });
        let key = RunKey {
            root_index,
            is_scripted: false,
            slot: (due_time / SECOND) as u32,
            member_index: 0,
        };
        RunGenerator::new(self, key, &script, spec.spread).generate_tree(not_before)
    }
}
