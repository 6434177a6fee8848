//! The results, as a Markdown table.

use std::fmt;

/// The criterion for a measurement.
#[derive(Clone, Copy)]
pub enum Target {
    /// Informational only.
    None,
    AtMost(f64),
    /// The peer's value, and the factor by which the exporter's must be lower.
    PeerRatio(f64, f64),
}

#[derive(Default)]
pub struct ResultTable(Vec<String>);

impl ResultTable {
    pub fn add_row(&mut self, measure: &str, measured_value: f64, unit: &str, target: Target) {
        let format_amount = |value: f64| format!("{} {unit}", format_value(value));
        let format_status = |is_met| if is_met { "met" } else { "**missed**" };
        let (peer_text, target_text, status) = match target {
            Target::None => Default::default(),
            Target::AtMost(limit) => {
                (String::new(), format_amount(limit), format_status(measured_value <= limit))
            }
            Target::PeerRatio(peer_value, factor) => (
                format!(
                    "{} ({}x)",
                    format_amount(peer_value),
                    format_value(peer_value / measured_value)
                ),
                format!("{factor}x"),
                format_status(peer_value / measured_value >= factor),
            ),
        };
        let row = format!(
            "| {measure} | {} | {peer_text} | {target_text} | {status} |",
            format_amount(measured_value)
        );
        eprintln!("  {row}");
        self.0.push(row);
    }
}

/// Formats `value` with three significant digits.
fn format_value(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().take_while(|&&bound| value < bound).count();
    let text = format!("{value:.decimals$}");
    if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text }
}

impl fmt::Display for ResultTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Measure | Ours | Peer (ratio) | Target | |\n|---|--:|--:|--:|---|")?;
        self.0.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}
