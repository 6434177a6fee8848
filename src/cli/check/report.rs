//! The output of `check`.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::deadlines::DeadlineCheck;
use super::result::{CheckResult, Severity};
use super::workspace::{SOURCES, WorkspaceCheck};
use crate::cli::terminal::{self, BOLD, Cell, ERROR, SUCCESS, Table, apply_style, escape_text};
use crate::fabric;
use crate::model::Diagnostic;

/// The maximum number of workspace names in the heading of a shared diagnostic.
const MAX_LISTED_WORKSPACES: usize = 5;

#[derive(Default)]
pub struct CheckReport {
    /// Results that concern no single workspace, each with its heading.
    pub general_results: Vec<(&'static str, CheckResult)>,
    pub workspaces: Vec<WorkspaceCheck>,
    pub deadlines: Vec<DeadlineCheck>,
}

impl CheckReport {
    /// Records the result of a step that later checks depend on, and returns its value.
    pub fn record_step<T>(
        &mut self,
        heading: &'static str,
        result: fabric::Result<T>,
        format_note: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        self.general_results.push((
            heading,
            result
                .as_ref()
                .map_or_else(CheckResult::from_error, |value| CheckResult::ok(format_note(value))),
        ));
        result.ok()
    }

    pub fn count_failures(&self) -> usize {
        self.count_results(Severity::Failure)
    }

    fn count_results(&self, severity: Severity) -> usize {
        (self.general_results.iter().map(|(_, result)| result))
            .chain(self.workspaces.iter().flat_map(|check| &check.results))
            .chain(self.deadlines.iter().map(|check| &check.result))
            .filter(|result| result.severity == severity)
            .count()
    }

    fn write_table(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["workspace"].into_iter().chain(SOURCES));
        for WorkspaceCheck { workspace, results, .. } in &self.workspaces {
            let cells = results
                .iter()
                .map(|result| Cell::with_style(result.get_style(), result.format_summary()));
            table.add_row([Cell::from(&workspace.name)].into_iter().chain(cells));
        }
        write!(f, "\n{table}")
    }

    /// Writes each distinct diagnostic once, most severe first, with the workspaces that it
    /// affects.
    fn write_diagnostics(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let cells = self.workspaces.iter().flat_map(|check| {
            let sources = SOURCES.into_iter().zip(&check.results);
            sources.filter_map(|(source, result)| {
                Some((source, result, result.diagnostic.as_ref()?, &check.workspace.name))
            })
        });
        let build_sort_key = |source, result: &CheckResult, diagnostic: &Diagnostic| {
            (std::cmp::Reverse(result.severity), source, diagnostic.cause.clone())
        };
        let sorted_cells = cells
            .sorted_by_cached_key(|&(source, result, diagnostic, _)| {
                build_sort_key(source, result, diagnostic)
            })
            .collect_vec();
        for group in sorted_cells.chunk_by(|left, right| (left.0, left.2) == (right.0, right.2)) {
            let Some(&(source, result, ..)) = group.first() else { continue };
            let names = group.iter().take(MAX_LISTED_WORKSPACES).map(|cell| cell.3).join(", ");
            let omitted_count = group.len().saturating_sub(MAX_LISTED_WORKSPACES);
            let suffix = if omitted_count > 0 {
                format!(" and {omitted_count} more")
            } else {
                String::new()
            };
            writeln!(f)?;
            write_entry(f, &format!("{names}{suffix}, {source}"), result)?;
        }
        Ok(())
    }
}

/// Writes `heading` and the summary of `result`, followed by any diagnostic.
fn write_entry(f: &mut Formatter<'_>, heading: &str, result: &CheckResult) -> fmt::Result {
    writeln!(
        f,
        "{}: {}",
        apply_style(BOLD, heading),
        apply_style(result.get_style(), result.format_summary())
    )?;
    let Some(Diagnostic { cause, remedy }) = &result.diagnostic else { return Ok(()) };
    [cause, remedy].into_iter().try_for_each(|sentence| writeln!(f, "  {}.", escape_text(sentence)))
}

impl Display for CheckReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.general_results
            .iter()
            .try_for_each(|(heading, result)| write_entry(f, heading, result))?;
        if !self.workspaces.is_empty() {
            self.write_table(f)?;
            self.write_diagnostics(f)?;
        }
        for DeadlineCheck { subject, result, windows } in &self.deadlines {
            writeln!(f)?;
            write_entry(f, &format!("Deadline {subject}"), result)?;
            windows.iter().try_for_each(|window| writeln!(f, "  {window}"))?;
        }
        let conclusion = match (self.count_failures(), self.count_results(Severity::Warning)) {
            (0, 0) => apply_style(SUCCESS, "Ready."),
            (0, _) => apply_style(terminal::WARNING, "Ready, with the warnings above."),
            (1, _) => apply_style(ERROR, "1 check failed."),
            (failure_count, _) => {
                apply_style(ERROR, format_args!("{failure_count} checks failed."))
            }
        };
        writeln!(f, "\n{conclusion}")
    }
}
