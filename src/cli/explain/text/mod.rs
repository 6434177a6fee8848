//! Renders a run as text: one screen by default, and legible without colour.

mod buffer;
mod gantt;
mod layers;
mod summary;
mod tables;

use itertools::Itertools;

use self::buffer::TextBuffer;
use crate::analysis::findings::Finding;
use crate::cli::terminal::{BOLD, DIM, WARNING};
use crate::format::{format_count, format_cu_seconds, quote_name};
use crate::query::RunView;
use crate::query::run::ChildView;

/// Without `--full`, further findings get one line each.
const DETAILED_FINDING_COUNT: usize = 2;

/// Renders `view` in lines of at most `width` columns. `is_full` disables truncation.
pub(super) fn render_run(view: &RunView, width: usize, is_full: bool) -> String {
    let mut buffer = TextBuffer::new(width);
    write_heading(&mut buffer, view);
    write_body(&mut buffer, view, is_full);
    if is_full {
        write_children(&mut buffer, view, &[]);
    }
    buffer.into_string()
}

fn write_heading(buffer: &mut TextBuffer, view: &RunView) {
    let names = [
        view.workspace.as_ref().map(|workspace| &workspace.name),
        view.pipeline.as_ref().map(|pipeline| &pipeline.name),
    ];
    let names = names.into_iter().flatten().flatten().join(" / ");
    if !names.is_empty() {
        buffer.push_paragraph(BOLD, &names);
    }
    let start = view.start.or(view.gantt.as_ref().map(|gantt| gantt.start));
    let details = [
        view.id.map(|id| format!("run {id}")),
        start.map(|start| start.strftime("%a %-d %b %Y %H:%M:%S UTC").to_string()),
        (view.activities > 0).then(|| format_count(view.activities, "activity")),
    ];
    buffer.push_paragraph(DIM, &details.into_iter().flatten().join(" · "));
}

fn write_body(buffer: &mut TextBuffer, view: &RunView, is_full: bool) {
    buffer.push_blank_line();
    buffer.push_paragraph(BOLD, &view.verdict.sentence);
    buffer.push_blank_line();
    let indent = view.answers.iter().map(|answer| answer.question.len()).max().unwrap_or(0) + 2;
    for answer in &view.answers {
        let style = if answer.notable { WARNING } else { anstyle::Style::new() };
        buffer.push_labelled_text(answer.question, indent, style, &answer.text);
    }
    layers::write_layers(buffer, view);
    gantt::write_gantt(buffer, view, is_full);
    write_findings(buffer, view, is_full);
    if is_full {
        tables::write_tables(buffer, view);
    }
    summary::write_summary(buffer, view, is_full);
}

fn write_findings(buffer: &mut TextBuffer, view: &RunView, is_full: bool) {
    if view.activities > 0 || !view.findings.is_empty() {
        buffer.push_blank_line();
        buffer.push_paragraph(
            BOLD,
            if view.findings.is_empty() { "No findings." } else { "Findings" },
        );
    }
    for (number, finding) in (1..).zip(&view.findings) {
        let is_detailed = is_full || number <= DETAILED_FINDING_COUNT;
        let location = (finding.via.iter().chain(finding.activity.iter().filter(|_| !is_detailed)))
            .map(quote_name)
            .join(" › ");
        let location = if location.is_empty() { location } else { format!(", in {location}") };
        let title = format!("{}{location}. {}", finding.title, format_saving(finding));
        buffer.push_labelled_text(&format!("{number:>2}."), 4, WARNING, &title);
        if is_detailed {
            buffer.push_labelled_text("", 4, anstyle::Style::new(), &finding.evidence);
            buffer.push_labelled_text("    →", 6, anstyle::Style::new(), finding.remedy);
        }
    }
}

fn format_saving(finding: &Finding) -> String {
    let cost =
        finding.cu_seconds.map(|cost| format!("{} of data movement", format_cu_seconds(cost)));
    let savings = [finding.seconds.map(|time| time.to_string()), cost];
    match savings.into_iter().flatten().join(" and ") {
        savings if savings.is_empty() => "Estimated saving: unknown".into(),
        savings => format!("Estimated saving: {savings}"),
    }
}

fn write_children(buffer: &mut TextBuffer, view: &RunView, parent_activities: &[&str]) {
    for ChildView { activity, run } in &view.children {
        let parent_activities = [parent_activities, &[activity]].concat();
        buffer.push_blank_line();
        buffer.push_paragraph(
            BOLD,
            &format!("Child run of {}", parent_activities.iter().map(quote_name).join(" › ")),
        );
        write_heading(buffer, run);
        write_body(buffer, run, true);
        write_children(buffer, run, &parent_activities);
    }
}
