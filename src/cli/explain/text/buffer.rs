//! A text buffer that escapes, wraps and truncates lines to the terminal width.

use std::fmt::Display;

use anstyle::Style;
use itertools::Itertools;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::cli::terminal::{apply_style, escape_text};

/// The minimum and maximum line width: tables need the minimum, and longer lines are hard to read.
const WIDTH_RANGE: (usize, usize) = (72, 132);
const NO_BREAK_SPACE: char = '\u{a0}';

pub(super) struct TextBuffer {
    text: String,
    pub width: usize,
}

impl TextBuffer {
    pub fn new(width: usize) -> Self {
        Self { text: String::new(), width: width.clamp(WIDTH_RANGE.0, WIDTH_RANGE.1) }
    }

    /// Appends lines that are already escaped and styled.
    pub fn push_lines(&mut self, lines: impl Display) {
        for line in lines.to_string().lines() {
            self.text += line.trim_end();
            self.text.push('\n');
        }
    }

    /// Appends one blank line, unless the buffer is empty or ends with one.
    pub fn push_blank_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// Appends wrapped text.
    pub fn push_paragraph(&mut self, style: Style, text: &str) {
        self.push_labelled_text("", 0, style, text);
    }

    /// Appends `label`, then `text` wrapped in a column that starts at `indent`.
    pub fn push_labelled_text(&mut self, label: &str, indent: usize, style: Style, text: &str) {
        let options = textwrap::Options::new(self.width - indent)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
        let mut label = label;
        for line in textwrap::wrap(&protect_durations(&escape_text(text)), options) {
            let line = line.replace(NO_BREAK_SPACE, " ");
            self.push_lines(format_args!(
                "{}{}",
                fit_to_width(label, indent),
                apply_style(style, line)
            ));
            label = "";
        }
    }

    pub fn into_string(self) -> String {
        self.text
    }
}

/// Replaces the space in a duration such as `2h 01m` with a no-break space.
fn protect_durations(text: &str) -> String {
    let is_duration_part = |word: &str| {
        word.trim_start_matches('(')
            .strip_suffix(['d', 'h', 'm'])
            .is_some_and(|digits| digits.parse::<u32>().is_ok())
    };
    let mut output = String::new();
    for (word, next_word) in text.split(' ').tuple_windows() {
        let is_joined = is_duration_part(word)
            && next_word.starts_with(|character: char| character.is_ascii_digit());
        output.extend(word.chars().chain([if is_joined { NO_BREAK_SPACE } else { ' ' }]));
    }
    output + text.rsplit(' ').next().unwrap_or_default()
}

/// Escapes `text` and truncates it to `width` columns. The middle is removed, because names tend to
/// differ at their ends.
pub(super) fn truncate_middle(text: &str, width: usize) -> String {
    let text = escape_text(text);
    if text.width() <= width {
        return text.into_owned();
    }
    let take_columns =
        |characters: &mut dyn Iterator<Item = char>, mut available_width: usize| -> Vec<char> {
            let has_space = |character: &char| {
                available_width
                    .checked_sub(character.width().unwrap_or(0))
                    .map(|remaining_width| available_width = remaining_width)
                    .is_some()
            };
            characters.take_while(has_space).collect()
        };
    let available_width = width.saturating_sub(1);
    let (head, tail) = (
        take_columns(&mut text.chars(), available_width - available_width / 3),
        take_columns(&mut text.chars().rev(), available_width / 3),
    );
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// Escapes `text`, and truncates or pads it to exactly `width` columns.
pub(super) fn fit_to_width(text: &str, width: usize) -> String {
    let text = truncate_middle(text, width);
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fit_to_width_truncates_middle_escapes_and_pads() {
        assert_eq!(fit_to_width("Copy customers_2026", 10), "Copy c…026");
        assert_eq!(fit_to_width("日本語の長い名前です", 10).width(), 10);
        assert_eq!(fit_to_width("a\nb", 6), r"a\nb  ");
    }
}
