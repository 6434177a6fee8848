//! Renders the runbooks that alerts link to. The supported Markdown is one block per line (heading,
//! paragraph or list item), with inline code and bold.

use askama::Template;
use itertools::Itertools;

use super::layout::PageLayout;

const RUNBOOKS: &str = include_str!("../../docs/runbooks.md");

#[derive(Template)]
#[template(path = "runbooks.html")]
pub(super) struct RunbooksPage<'a> {
    layout: &'a PageLayout,
    runbooks: Vec<Runbook>,
}

struct Runbook {
    alert: &'static str,
    /// Groups of consecutive lines, each with whether it is a list.
    blocks: Vec<(bool, Vec<Vec<Span>>)>,
}

enum Span {
    Text(&'static str),
    Bold(&'static str),
    Code(&'static str),
}

impl<'a> RunbooksPage<'a> {
    pub fn new(layout: &'a PageLayout) -> Self {
        Self { layout, runbooks: RUNBOOKS.split("\n## ").skip(1).map(Runbook::new).collect() }
    }
}

impl Runbook {
    fn new(section: &'static str) -> Self {
        let mut lines = section.lines().filter(|line| !line.is_empty());
        let alert = lines.next().unwrap_or_default();
        let blocks = lines.chunk_by(|line| line.starts_with("- "));
        let blocks = blocks.into_iter().map(|(is_list, lines)| {
            (is_list, lines.map(|line| parse_spans(line.trim_start_matches("- "))).collect())
        });
        Self { alert, blocks: blocks.collect() }
    }
}

fn parse_spans(line: &'static str) -> Vec<Span> {
    let (mut spans, mut is_bold) = (Vec::new(), false);
    for (text, is_code) in line.split('`').zip([false, true].into_iter().cycle()) {
        if is_code {
            spans.push(Span::Code(text));
            continue;
        }
        for (index, text) in text.split("**").enumerate() {
            is_bold ^= index > 0;
            spans.push(if is_bold { Span::Bold(text) } else { Span::Text(text) });
        }
    }
    spans
}
