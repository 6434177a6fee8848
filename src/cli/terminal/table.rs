//! Tables with aligned columns.

use std::fmt::{self, Display, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::{BOLD, escape_text};

/// A table without borders, so that `grep` and `awk` can parse it.
pub struct Table {
    rows: Vec<Vec<Cell>>,
    right_aligned_columns: Vec<usize>,
}

/// An escaped value and its style.
pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn with_style(style: Style, text: impl Display) -> Self {
        Self { text: escape_text(&text.to_string()).into_owned(), style }
    }
}

impl<T: Display> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::with_style(Style::new(), text)
    }
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item: Display>) -> Self {
        let headings = headings.into_iter().map(|heading| Cell::with_style(BOLD, heading));
        Self { rows: vec![headings.collect()], right_aligned_columns: Vec::new() }
    }

    /// Right-aligns the `columns` with these zero-based indexes.
    #[must_use]
    pub fn align_right(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        self.right_aligned_columns.extend(columns);
        self
    }

    pub fn add_row(&mut self, cells: impl IntoIterator<Item: Into<Cell>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column_count = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let compute_width = |column| {
            let cells = self.rows.iter().filter_map(|row| row.get::<usize>(column));
            cells.map(|cell| cell.text.width()).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..column_count).map(compute_width).collect();
        for row in &self.rows {
            let mut line = String::new();
            for (column, (Cell { text, style }, width)) in row.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(width - text.width());
                if self.right_aligned_columns.contains(&column) {
                    write!(line, "{padding}{style}{text}{style:#}  ")?;
                } else {
                    write!(line, "{style}{text}{style:#}{padding}  ")?;
                }
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_aligned_by_display_width() {
        let mut table = Table::new(["name", "runs"]).align_right([1]);
        table.add_row(["日本語", "7"]);
        table.add_row(["load", "120"]);
        let plain_text = anstream::adapter::strip_str(&table.to_string()).to_string();
        assert_eq!(plain_text, "name    runs\n日本語     7\nload     120\n");
    }
}
