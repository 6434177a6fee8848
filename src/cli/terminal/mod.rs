//! Terminal output. ANSI styles are always written, and stripped unless the stream is a terminal.

mod escape;
mod table;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish};

use escape::escape_output;
pub use escape::{EscapingWriter, escape_lines, escape_text};
pub use table::{Cell, Table};

/// For headings and key values.
pub const BOLD: Style = Style::new().bold();
/// For secondary text.
pub const DIM: Style = Style::new().dimmed();
pub const SUCCESS: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();

/// Escapes `text` with [`escape_text`] and wraps it in the ANSI codes of `style`.
pub fn apply_style(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", escape_text(&text.to_string()))
}

/// Writes `text` to standard output without a trailing newline. Control characters are escaped,
/// except the newline and the ESC of styles. Propagate the error with `?`, so that a closed pipe
/// ends the command without a message.
pub fn print_output(text: impl Display) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(escape_output(&text.to_string(), &['\n', '\x1b']).as_bytes())?;
    stdout.flush()
}

/// Locks standard output for a format that has no escapes for control characters. A file or a
/// pipe receives the exact bytes; a terminal receives them escaped.
pub fn lock_data_output() -> Box<dyn Write> {
    let stdout = io::stdout().lock();
    if stdout.is_terminal() { Box::new(EscapingWriter::new(stdout)) } else { Box::new(stdout) }
}

/// Writes `text` to standard error, escaped.
pub fn print_note(text: impl Display) {
    write!(anstream::stderr(), "{}", escape_lines(&text.to_string())).ok();
}

/// Writes `text` to standard error with an `error:` prefix.
pub(super) fn print_error(text: impl Display) {
    write!(anstream::stderr(), "{} ", apply_style(ERROR, "error:")).ok();
    print_note(text);
}

/// The width of the terminal in columns, or 100 if standard output is not a terminal.
pub fn get_terminal_width() -> usize {
    terminal_size::terminal_size_of(io::stdout()).map_or(100, |(width, _)| width.0.into())
}

/// A progress indicator on standard error, if that is a terminal. It is cleared on drop.
pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn start(message: impl Display) -> Self {
        let spinner = Self(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear));
        spinner.set_message(message);
        spinner.0.enable_steady_tick(Duration::from_millis(100));
        spinner
    }

    pub fn set_message(&self, message: impl Display) {
        self.0.set_message(escape_text(&message.to_string()).into_owned());
    }
}
