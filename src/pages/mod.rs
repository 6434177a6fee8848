//! The view models of [`query`](crate::query) as HTML pages and JSON.
//!
//! A page is one response: its stylesheet is inline and its charts are SVG, so it needs no script
//! and no second request. Templates escape all values.

mod badge;
mod chart;
mod error;
mod filters;
mod layout;
mod overview;
mod pipeline;
mod request;
mod routes;
mod run;
mod runbooks;

use askama::Template;

pub use routes::{PagesState, build_router};

use crate::query::RunView;

/// Renders the run page as a standalone file, with no links to the exporter.
pub fn render_standalone(view: &RunView) -> askama::Result<String> {
    run::RunPage::new(&layout::PageLayout::default(), view, &run::EvidenceErrors::default())
        .render()
}
