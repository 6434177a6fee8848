//! Status badges. The label carries the status, so colour is never the only cue.

use askama::Template;
use askama::filters::HtmlSafe;
use strum::Display;

use crate::alerting::State;
use crate::analysis::findings::CapacityPressure;
use crate::model::{ActivityStatus, QueryStatus, RunStatus, SourceHealth};

/// The visual style of a status. Each variant is a CSS class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Tone {
    Good,
    Running,
    Plain,
    Warning,
    Bad,
}

#[derive(Template)]
#[template(source = r#"<span class="badge {{ tone }}">{{ label }}</span>"#, ext = "html")]
pub(super) struct Badge {
    pub tone: Tone,
    label: String,
}

impl HtmlSafe for Badge {}

impl Badge {
    /// Prefixes the label with `subject`.
    pub fn with_subject(self, subject: &str) -> Self {
        Self { label: format!("{subject}: {}", self.label), ..self }
    }
}

impl Tone {
    pub fn to_badge(self, label: impl ToString) -> Badge {
        Badge { tone: self, label: label.to_string().replace('_', " ") }
    }
}

pub(super) trait ToBadge {
    fn to_badge(&self) -> Badge;
}

impl ToBadge for RunStatus {
    fn to_badge(&self) -> Badge {
        let tone = match self {
            Self::Completed => Tone::Good,
            Self::NotStarted | Self::InProgress => Tone::Running,
            Self::Failed => Tone::Bad,
            Self::Cancelled | Self::Deduped => Tone::Plain,
        };
        tone.to_badge(self)
    }
}

impl ToBadge for ActivityStatus {
    fn to_badge(&self) -> Badge {
        let tone = match self {
            Self::Succeeded => Tone::Good,
            Self::Active => Tone::Running,
            Self::Failed => Tone::Bad,
            Self::Cancelled | Self::Other => Tone::Plain,
        };
        tone.to_badge(self)
    }
}

impl ToBadge for QueryStatus {
    fn to_badge(&self) -> Badge {
        let tone = match self {
            Self::Succeeded => Tone::Good,
            Self::Failed => Tone::Bad,
            Self::Cancelled | Self::Other => Tone::Plain,
        };
        tone.to_badge(self)
    }
}

impl ToBadge for State {
    fn to_badge(&self) -> Badge {
        let tone = match self {
            Self::Met => Tone::Good,
            Self::Running => Tone::Running,
            Self::Waiting => Tone::Plain,
            Self::Late | Self::Unknown | Self::Misconfigured => Tone::Warning,
            Self::Missed | Self::AtRisk | Self::Failed | Self::NotStarted => Tone::Bad,
        };
        tone.to_badge(self)
    }
}

impl ToBadge for CapacityPressure {
    fn to_badge(&self) -> Badge {
        match self {
            Self::Spare => Tone::Good.to_badge("spare capacity"),
            Self::Inconclusive => Tone::Warning.to_badge("inconclusive"),
            Self::Throttled => Tone::Bad.to_badge("throttled"),
        }
    }
}

impl ToBadge for SourceHealth {
    fn to_badge(&self) -> Badge {
        if self.problem.is_none() { Tone::Good.to_badge("up") } else { Tone::Bad.to_badge("down") }
    }
}
