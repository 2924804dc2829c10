//! Tables for a terminal.

use comfy_table::{ContentArrangement, Table, presets};

/// The columns of a terminal that the tools' output fits.
pub const WIDTH: usize = 80;

/// `text` with its control characters escaped, so that a terminal only shows it.
pub fn harmless(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// Lays out a table within [`WIDTH`], wrapping long cells. Control characters in them are escaped.
pub fn table(columns: &[&str], rows: &[Vec<String>]) -> String {
    Table::new()
        .load_preset(presets::NOTHING)
        .set_style(comfy_table::TableComponent::HeaderLines, '-')
        .set_style(comfy_table::TableComponent::MiddleHeaderIntersections, '-')
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(WIDTH as u16)
        .set_header(columns)
        .add_rows(rows.iter().map(|row| row.iter().map(|cell| harmless(cell))))
        .trim_fmt()
}
