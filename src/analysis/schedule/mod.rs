//! Schedule occurrences, and the scheduled times of runs.

mod interval_clock;
mod matching;
mod occurrences;

pub use interval_clock::{depends_on_interval_clock, infer_interval_clock, with_interval_clock};
pub use matching::{MAX_EARLY_START, ScheduleMatch, match_scheduled_times};
pub use occurrences::{
    Occurrence, find_last_start, find_next_occurrence, find_previous_occurrence,
    get_earliest_start, list_occurrence_times, list_occurrences,
};
