//! Logging to standard error.

use std::io::{self, Write};

use clap::ValueEnum;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use super::terminal::EscapingWriter;

/// Prefixes of the targets that are never logged. These libraries handle tokens, client secrets
/// and proxy URLs, and their messages may quote them.
const SENSITIVE_TARGETS: [&str; 3] = ["azure", "typespec", "reqwest"];

#[derive(clap::Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Args {
    /// Minimum severity of logged messages
    #[arg(long = "log.level", env = "FABRIC_EXPORTER_LOG_LEVEL", global = true)]
    #[arg(value_name = "LEVEL", default_value = "info", ignore_case = true)]
    log_level: LogLevel,
    /// Format of the log lines on standard error
    #[arg(long = "log.format", env = "FABRIC_EXPORTER_LOG_FORMAT", global = true)]
    #[arg(value_name = "FORMAT", default_value = "logfmt", ignore_case = true)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogLevel {
    Trace,
    Debug,
    Info,
    #[value(alias = "warning")]
    Warn,
    Error,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Logfmt,
    Json,
}

impl Args {
    pub fn install_subscriber(&self) {
        let level = match self.log_level {
            LogLevel::Trace => Level::TRACE,
            LogLevel::Debug => Level::DEBUG,
            LogLevel::Info => Level::INFO,
            LogLevel::Warn => Level::WARN,
            LogLevel::Error => Level::ERROR,
        };
        build_subscriber(level, self.log_format, io::stderr).init();
    }
}

fn build_subscriber<W: Write + 'static>(
    level: Level,
    format: LogFormat,
    open_output: impl Fn() -> W + Send + Sync + 'static,
) -> impl Subscriber + Send + Sync {
    let make_writer = move || EscapingWriter::new(open_output());
    let layer = match format {
        LogFormat::Logfmt => {
            let logfmt = tracing_logfmt::builder().with_target(false).with_span_path(false);
            logfmt.layer().with_writer(make_writer).log_internal_errors(false).boxed()
        }
        LogFormat::Json => {
            let layer = tracing_subscriber::fmt::layer().with_writer(make_writer);
            let json = layer.log_internal_errors(false).json().flatten_event(true);
            json.with_target(false).with_current_span(false).boxed()
        }
    };
    let filter = filter_fn(move |metadata| is_enabled(metadata, level));
    tracing_subscriber::registry()
        .with(layer)
        .with(filter.with_max_level_hint(level.max(Level::INFO)))
}

/// A more verbose [`Level`] compares as greater.
fn is_enabled(metadata: &Metadata, level: Level) -> bool {
    let target = metadata.target();
    let max_level = if target.starts_with(env!("CARGO_CRATE_NAME")) {
        // At `warn` and `error`, a message still needs the fields of its `info` spans.
        if metadata.is_span() { level.max(Level::INFO) } else { level }
    } else if metadata.is_span() || SENSITIVE_TARGETS.iter().any(|name| target.starts_with(name)) {
        return false;
    } else {
        // Below `warn`, libraries log headers and bodies.
        level.min(Level::WARN)
    };
    *metadata.level() <= max_level
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tempfile::NamedTempFile;

    use super::*;

    fn capture_log(level: Level, format: LogFormat, emit_events: impl FnOnce()) -> String {
        let file = NamedTempFile::new().unwrap();
        let output = file.reopen().unwrap();
        let subscriber = build_subscriber(level, format, move || output.try_clone().unwrap());
        tracing::subscriber::with_default(subscriber, emit_events);
        std::fs::read_to_string(file.path()).unwrap()
    }

    fn emit_in_spans() {
        let _task = tracing::info_span!("task", workspace = "Finance").entered();
        let _request = tracing::info_span!("request", attempt = 2).entered();
        tracing::info!("started");
        tracing::warn!("failed");
    }

    #[test]
    fn both_formats_include_span_fields_at_warn_level() {
        let log = capture_log(Level::WARN, LogFormat::Logfmt, emit_in_spans);
        assert!(log.ends_with("message=failed workspace=Finance attempt=2\n"), "{log}");
        assert_eq!(log.lines().count(), 1, "{log}");

        let log = capture_log(Level::WARN, LogFormat::Json, emit_in_spans);
        let line: Value = serde_json::from_str(&log).unwrap();
        let expected =
            json!([{"name": "task", "workspace": "Finance"}, {"name": "request", "attempt": 2}]);
        assert_eq!(line["spans"], expected);
    }

    #[test]
    fn library_warnings_are_logged_unless_target_is_sensitive() {
        let emit_events = || {
            let _span = tracing::warn_span!(target: "h2", "frame", header = "secret").entered();
            tracing::warn!(target: "hyper_util::client", "visible");
            tracing::info!(target: "hyper_util::client", "secret");
            tracing::error!(target: "azure_identity::cache", "secret");
            tracing::error!(target: "typespec_client_core::http", "secret");
            tracing::error!(target: "reqwest::connect", "secret");
        };
        let log = capture_log(Level::TRACE, LogFormat::Logfmt, emit_events);
        assert!(log.contains("visible") && !log.contains("secret"), "{log}");
        assert_eq!(capture_log(Level::ERROR, LogFormat::Logfmt, emit_events), "");
    }
}
