//! Tables for a terminal.

use comfy_table::{ContentArrangement, Table, presets};

/// The columns of a terminal that the tools' output fits.
pub const WIDTH: usize = 80;

/// Lays out a table within [`WIDTH`], wrapping long cells. Control characters in them are escaped.
pub fn table(columns: &[&str], rows: &[Vec<String>]) -> String {
    let harmless = |cell: &String| -> String {
        let escape =
            |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
        cell.chars().map(escape).collect()
    };
    Table::new()
        .load_preset(presets::NOTHING)
        .set_style(comfy_table::TableComponent::HeaderLines, '-')
        .set_style(comfy_table::TableComponent::MiddleHeaderIntersections, '-')
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(WIDTH as u16)
        .set_header(columns)
        .add_rows(rows.iter().map(|row| row.iter().map(harmless)))
        .trim_fmt()
}
