//! The `deadlines` section.

use std::collections::BTreeMap;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::calendar::{CalendarDate, TimeOfDay, WeekdayRange, ZoneName, parse_time, validate_days};
use super::deserializer::PathSegment;
use super::error::{Error, ValidationError};
use super::scalars::{Delay, NamePattern, Text, define_scalars, parse_duration};
use super::validator::Validator;
use crate::model::Seconds;
use crate::model::policy::{CompletionRequirement, DeadlineRule, DueTime, Pattern};

define_scalars! {
    // These two keep their source text, which is the default `name`.
    ByValue((Time, String)): "string" = |text| Ok((parse_time(text)?, text.to_owned()));
    WithinValue((Seconds, String)): "string" =
        |text| Ok((parse_duration(text, Seconds::new(1)..=Seconds::from_days(31))?, text.to_owned()));
    MaxDataAge(Seconds): "string" =
        |text| parse_duration(text, Seconds::from(0.1)..=Seconds::from_days(1));
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DeadlineEntry {
    /// The value of the `deadline` label. Defaults to the text of `by` or `within`.
    name: Option<Text>,
    /// A workspace name, glob or ID. With shards, a name or an ID is required.
    workspace: Option<NamePattern>,
    /// A pipeline name, glob or ID.
    pipeline: NamePattern,
    /// The local time by which a run must complete, such as `06:00`.
    by: Option<ByValue>,
    /// The time allowed after each scheduled start, such as `45m`. Use instead of `by`.
    within: Option<WithinValue>,
    /// With `by`: the expected start time of a pipeline that is triggered externally.
    starts: Option<TimeOfDay>,
    /// An IANA or Windows time zone name. Defaults to UTC.
    timezone: Option<ZoneName>,
    /// The days of the week on which the deadline applies, such as `mon-fri`.
    days: Option<Vec<WeekdayRange>>,
    /// Dates on which the deadline does not apply.
    #[serde(default)]
    except: Vec<CalendarDate>,
    #[serde(default)]
    require: CompletionRequirement,
    /// The time allowed for recovery from a late start or a failure.
    grace: Option<Delay>,
    /// The maximum age of the pipeline's data before the state becomes `unknown`.
    stale_after: Option<MaxDataAge>,
}

impl DeadlineEntry {
    fn into_rule(self, poll_interval: Seconds, validator: &mut Validator) -> Option<DeadlineRule> {
        let days = validate_days(self.days, validator);
        let due = match (self.by, self.within, self.starts.map(|time| time.0)) {
            (Some(ByValue((time, text))), None, starts) => Ok((DueTime::By { time, starts }, text)),
            (None, Some(WithinValue((duration, text))), None) => {
                Ok((DueTime::Within(duration), text))
            }
            (None, Some(_), Some(_)) => {
                Err(("starts", "requires `by`; `within` counts from each scheduled time"))
            }
            (Some(_), Some(_), _) => {
                Err(("within", "cannot be combined with `by`; keep one, or define two deadlines"))
            }
            (None, None, _) => Err(("by", "is missing; give `by: \"06:00\"` or `within: 45m`")),
        };
        let (due, due_text) =
            due.map_err(|(key, message)| validator.reject_key(key, message)).ok()?;
        // The data must not become stale between two successful polls.
        let default_stale_after = Seconds::from_minutes(5).max(poll_interval.mul_f64(3.0));
        Some(DeadlineRule {
            name: self.name.map_or(due_text, |name| name.0),
            workspace: self.workspace.map_or_default(|pattern| pattern.0),
            pipeline: self.pipeline.0,
            due,
            timezone: self.timezone.map_or(TimeZone::UTC, |name| name.0),
            days,
            except: self.except.into_iter().map(|date| date.0).collect(),
            require: self.require,
            grace: self.grace.map_or(Seconds::from_minutes(10), |delay| delay.0),
            stale_after: self.stale_after.map_or(default_stale_after, |age| age.0),
        })
    }
}

pub(super) fn build_deadline_rules(
    entries: Vec<DeadlineEntry>,
    poll_interval: Seconds,
    validator: &mut Validator,
) -> Vec<DeadlineRule> {
    let mut index = RuleIndex::default();
    validator.validate_entries("deadlines", entries, |entry, validator| {
        let rule = entry.into_rule(poll_interval, validator)?;
        if let Some(path) = index.find_duplicate(&rule) {
            let (duplicate_path, label) = (validator.format_path(path), rule.label());
            let message = format!(
                "would give the same series as {duplicate_path}, deadline={label:?}; give each its own `name`"
            );
            validator.reject_key("name", message);
        }
        index.insert_rule(validator.path(), &rule);
        Some(rule)
    })
}

/// Rejects rules that span shards. No single shard could detect that such a rule matches nothing,
/// so a misspelled pipeline name would go unreported.
pub(super) fn validate_for_sharding(rules: &[DeadlineRule]) -> Result<(), Error> {
    let spanning_rules = rules.iter().enumerate().filter(|(_, rule)| rule.workspace.is_glob());
    let errors = spanning_rules.map(|(index, rule)| ValidationError {
        origin: "--total-shards".to_owned(),
        key: format!("deadlines[{index}] ({}).workspace", rule.pipeline),
        message: "with shards, name the deadline's workspace, by name or id and not by a glob"
            .to_owned(),
    });
    let errors: Vec<_> = errors.collect();
    if errors.is_empty() { Ok(()) } else { Err(Error(errors)) }
}

/// Rules and their paths by pipeline name, so that thousands of rules are not compared pairwise.
/// Globs are stored under `None`.
#[derive(Default)]
struct RuleIndex(BTreeMap<Option<String>, Vec<(Vec<PathSegment>, DeadlineRule)>>);

impl RuleIndex {
    fn insert_rule(&mut self, path: &[PathSegment], rule: &DeadlineRule) {
        let group = self.0.entry(rule.pipeline.as_literal().map(str::to_owned)).or_default();
        group.push((path.to_vec(), rule.clone()));
    }

    /// Returns the path of a rule that would produce the same series as `rule`.
    fn find_duplicate(&self, rule: &DeadlineRule) -> Option<&[PathSegment]> {
        let groups: Vec<_> = match rule.pipeline.as_literal().map(str::to_owned) {
            None => self.0.values().collect(),
            name => [None, name].iter().filter_map(|key| self.0.get(key)).collect(),
        };
        let is_overlapping = |left: &Pattern, right: &Pattern| {
            left.is_superset_of(right) || right.is_superset_of(left)
        };
        let duplicate = groups.into_iter().flatten().find(|(_, other_rule)| {
            other_rule.name == rule.name
                && is_overlapping(&other_rule.pipeline, &rule.pipeline)
                && is_overlapping(&other_rule.workspace, &rule.workspace)
        });
        duplicate.map(|(path, _)| path.as_slice())
    }
}
