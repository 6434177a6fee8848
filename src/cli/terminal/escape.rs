//! Escaping of the characters that can control a terminal, reorder text or split a log line.

use std::borrow::Cow;
use std::io::{self, Write};

/// Whether `character` is a C0 or C1 control, DEL, a bidirectional control, or a line or
/// paragraph separator.
fn is_control(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// Replaces each control character that is not in `allowed_characters` with the result of
/// `escape_character`.
fn escape_controls<'a>(
    text: &'a str,
    allowed_characters: &[char],
    escape_character: fn(char) -> String,
) -> Cow<'a, str> {
    let needs_escape =
        |character| is_control(character) && !allowed_characters.contains(&character);
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped_text = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            escaped_text += &escape_character(character);
        } else {
            escaped_text.push(character);
        }
    }
    escaped_text.into()
}

/// Returns untrusted `text` as one line, with control characters written as `\n` or `\u{202e}`.
pub fn escape_text(text: &str) -> Cow<'_, str> {
    escape_controls(text, &[], |character| character.escape_default().to_string())
}

/// Applies [`escape_text`] to each line of `text`, and ends each with a newline.
pub fn escape_lines(text: &str) -> String {
    text.lines().map(|line| format!("{}\n", escape_text(line))).collect()
}

/// Escapes the control characters of formatted output, except those in `allowed_characters`. The
/// escapes are JSON's (`\u202e`), so a JSON document stays valid and decodes to the same values.
pub(super) fn escape_output<'a>(text: &'a str, allowed_characters: &[char]) -> Cow<'a, str> {
    escape_controls(text, allowed_characters, |character| {
        format!("\\u{:04x}", u32::from(character))
    })
}

/// A writer that escapes every control character but the newline, as JSON does. It buffers an
/// incomplete line, so a write may end inside a character.
pub struct EscapingWriter<W> {
    inner: W,
    pending_bytes: Vec<u8>,
}

impl<W> EscapingWriter<W> {
    /// Wraps `inner`.
    pub fn new(inner: W) -> Self {
        Self { inner, pending_bytes: Vec::new() }
    }
}

impl<W: Write> Write for EscapingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line_end = bytes.iter().rposition(|&byte| byte == b'\n');
        let (lines, partial_line) = bytes.split_at(line_end.map_or(0, |index| index + 1));
        if !lines.is_empty() {
            self.pending_bytes.extend(lines);
            self.flush()?;
        }
        self.pending_bytes.extend(partial_line);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let text = String::from_utf8_lossy_owned(std::mem::take(&mut self.pending_bytes));
        self.inner.write_all(escape_output(&text, &['\n']).as_bytes())?;
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_text_changes_only_control_characters() {
        // The zero-width non-joiner is part of Persian spelling.
        assert_eq!(escape_text("Café 日本 می\u{200c}رود"), "Café 日本 می\u{200c}رود");
        assert_eq!(escape_text("a\x1b[2J\nb\u{202e}\u{200f}"), r"a\u{1b}[2J\nb\u{202e}\u{200f}");
    }

    #[test]
    fn writer_escapes_characters_that_span_writes() {
        let mut output = Vec::new();
        let mut writer = EscapingWriter::new(&mut output);
        for byte in "é\u{202e}\x1b\n日\u{9b}\n".bytes() {
            writer.write_all(&[byte]).unwrap();
        }
        assert_eq!(String::from_utf8(output).unwrap(), "é\\u202e\\u001b\n日\\u009b\n");
    }
}
