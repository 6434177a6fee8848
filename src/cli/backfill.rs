//! The `backfill` command.

use std::collections::BTreeMap;
use std::io::BufWriter;
use std::process::ExitCode;

use anyhow::ensure;
use jiff::Timestamp;

use super::{Context, terminal};
use crate::config::{is_label_name, parse_lookback};
use crate::metrics::{Backfill, BackfillTotals};
use crate::model::Seconds;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  fabric-latency-exporter backfill --label job=fabric --label instance=exporter:10731 > history.om
  promtool tsdb create-blocks-from openmetrics --max-block-duration=480h history.om blocks")]
pub struct Args {
    /// A target label that Prometheus adds to this exporter's series, such as job=fabric.
    /// Repeatable
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = parse_label)]
    labels: Vec<(String, String)>,
    /// Include only this much history, such as 15d [default: all stored history]
    #[arg(long, value_name = "DURATION", value_parser = parse_lookback)]
    since: Option<Seconds>,
    /// Sample interval for counters that do not change. A smaller value improves increase()
    /// accuracy and enlarges the output
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    step: humantime::Duration,
}

pub async fn run_backfill(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    let mut target_labels = BTreeMap::new();
    for (name, value) in args.labels {
        ensure!(
            target_labels.insert(name.clone(), value).is_none(),
            "--label {name} is given twice"
        );
    }
    let has_target_labels =
        target_labels.contains_key("job") && target_labels.contains_key("instance");
    let now = context.clock().now();
    let since = args.since.map_or(Timestamp::MIN, |lookback| now - lookback);
    let backfill = Backfill::new(target_labels, Seconds::from(*args.step), since)?;
    let ledger = context.open_ledger(&*context.load_config()?)?;
    if !has_target_labels {
        terminal::print_note(
            "Prometheus will not join this history to the live series. Pass the scrape target's \
             labels with --label job=… and --label instance=….",
        );
    }

    let mut output = BufWriter::with_capacity(1 << 16, terminal::lock_data_output());
    let BackfillTotals { run_count, unread_run_count, unassigned_pipeline_count, sample_count } =
        ledger.read_blocking(|transaction| backfill.write_history(transaction, &mut output))?;
    terminal::print_note(format_args!(
        "Wrote {sample_count} samples for {run_count} runs that ended before the exporter started counting."
    ));
    if unread_run_count + unassigned_pipeline_count > 0 {
        terminal::print_note(format_args!(
            "The daemon is still catching up: {unread_run_count} of those runs lack their activities, \
             and {unassigned_pipeline_count} pipelines are omitted. Run backfill again when it has finished."
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as job=fabric")?;
    if !is_label_name(name) {
        return Err(
            "a label name may contain only a to z, digits and `_`, and begins with a letter",
        );
    }
    Ok((name.to_owned(), value.to_owned()))
}
