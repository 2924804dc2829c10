//! A trace as a picture.
//!
//! A span that is wide enough to see is a box, with its detail as a label and a tooltip. Narrower ones
//! fill their pixel's column in proportion to their time, so a picture has a bounded size.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::time::Duration;

use super::pause::Time;
use super::timeline::{KINDS, Span, State, Trace};

/// For each of [`KINDS`]: its colour, and that of text on it.
const COLOURS: [(&str, &str); KINDS.len()] = [
    ("#8fcf9b", "#000"),
    ("#e4e4e4", "#555"),
    ("#f6d37a", "#000"),
    ("#c62828", "#fff"),
    ("#2f6cb3", "#fff"),
    ("#8d5bb5", "#fff"),
    ("#444444", "#fff"),
];

/// In pixels.
const LEFT: usize = 110;
const PLOT: usize = 780;
const WIDTH: usize = LEFT + PLOT + 30;
const TOP: usize = 52;
const ROW: usize = 28;
const BAR: f64 = 22.0;
const CHARACTER: f64 = 6.7;
const NARROWEST_BOX: f64 = 2.0;

const MOST_LANES: usize = 48;

pub fn write(trace: &Trace, out: &mut dyn Write) -> io::Result<()> {
    let mut lanes: Vec<&[Span]> = trace.lanes().collect();
    let start = lanes.iter().map(|spans| spans[0].start).min().unwrap_or_default();
    let end = lanes.iter().map(|spans| spans[spans.len() - 1].end).max().unwrap_or_default();
    let axis = Axis { start, length: (end - start).max(Duration::from_micros(10)) };
    let left_out = lanes.len().saturating_sub(MOST_LANES);
    lanes.sort_by_cached_key(|spans| std::cmp::Reverse(interest(spans)));
    lanes.truncate(MOST_LANES);
    lanes.sort_by_key(|spans| spans[0].lane.number);

    let pauses = lanes.iter().copied().flatten().filter_map(|span| match &span.state {
        State::Pause(pause) => Some(pause),
        _ => None,
    });
    let mut notes = Vec::new();
    if let Some(longest) = pauses.max_by_key(|pause| pause.length) {
        let note = format!("The longest {longest}");
        let lines = textwrap::wrap(&note, ((WIDTH - 20) as f64 / CHARACTER) as usize);
        notes.extend(lines.into_iter().map(String::from));
    }
    if left_out > 0 {
        notes.push(format!("{left_out} less busy threads are not drawn. A .json trace has them."));
    }
    if trace.dropped > 0 {
        notes.push(format!("The {} earliest spans were dropped.", trace.dropped));
    }

    let bottom = TOP + lanes.len() * ROW;
    let height = bottom + 16 + 16 * notes.len();
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="11">
<rect width="{WIDTH}" height="{height}" fill="#fff"/>
<text x="10" y="20" font-weight="bold">{}</text>"##,
        escape(&cut(trace.program(), 220.0))
    )?;
    let mut x = 240.0;
    for (kind, (fill, _)) in KINDS.iter().zip(COLOURS) {
        writeln!(out, r#"<rect x="{x:.0}" y="10" width="12" height="12" fill="{fill}"/>"#)?;
        writeln!(out, r#"<text x="{:.0}" y="20">{kind}</text>"#, x + 16.0)?;
        x += 36.0 + kind.len() as f64 * CHARACTER;
    }
    for (time, label) in axis.ticks() {
        let x = LEFT as f64 + axis.x(time);
        writeln!(out, r##"<path d="M{x:.1} {}V{bottom}" stroke="#ddd"/>"##, TOP - 6)?;
        writeln!(out, r#"<text x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#, TOP - 10)?;
    }
    for (row, spans) in lanes.iter().enumerate() {
        writeln!(out, r#"<g transform="translate({LEFT} {})">"#, TOP + row * ROW)?;
        draw_lane(trace, spans, &axis, out)?;
        writeln!(out, "</g>")?;
    }
    for (index, note) in notes.iter().enumerate() {
        writeln!(out, r#"<text x="10" y="{}">{}</text>"#, bottom + 16 * (index + 1), escape(note))?;
    }
    writeln!(out, "</svg>")
}

/// Lanes with a part in a pause come first, and then those that ran longest.
fn interest(spans: &[Span]) -> (bool, Duration) {
    let is_idle = |span: &Span| matches!(span.state, State::Blocked(..) | State::Parked);
    let busy = spans.iter().filter(|span| !is_idle(span));
    let has_part = busy.clone().any(|span| !matches!(span.state, State::Running));
    (has_part, busy.map(|span| span.end - span.start).sum())
}

fn draw_lane(trace: &Trace, spans: &[Span], axis: &Axis, out: &mut dyn Write) -> io::Result<()> {
    let name = escape(&cut(&spans[0].lane.name(), LEFT as f64 - 10.0));
    writeln!(out, r#"<text x="-6" y="15" text-anchor="end">{name}</text>"#)?;
    let mut columns = vec![[0.0; KINDS.len()]; PLOT + 1];
    for Span { start, end, state, .. } in spans {
        let (left, right, kind) = (axis.x(*start), axis.x(*end), state.kind());
        if right - left < NARROWEST_BOX {
            for (x, column) in
                columns.iter_mut().enumerate().take(right as usize + 1).skip(left as usize)
            {
                column[kind] += right.min(x as f64 + 1.0) - left.max(x as f64);
            }
            continue;
        }
        let (width, (fill, ink), detail) = (right - left, COLOURS[kind], trace.detail(state));
        let title = format!("{}, {}", KINDS[kind], Time(*end - *start));
        let title = escape(&detail.iter().fold(title, |title, it| format!("{title}: {it}")));
        write!(out, r#"<rect x="{left:.1}" width="{width:.1}" height="{BAR}" fill="{fill}">"#)?;
        writeln!(out, "<title>{title}</title></rect>")?;
        let label = match state {
            State::Pause(pause) => Some(pause.cause.into()),
            State::Late(late, _) => Some(late.place.clone().unwrap_or_else(|| "late".into())),
            State::Collecting(_) => None,
            _ => detail,
        };
        if let Some(label) = label.filter(|_| width > 7.0 * CHARACTER) {
            let label = escape(&cut(&label, width - 6.0));
            writeln!(out, r#"<text x="{:.1}" y="15" fill="{ink}">{label}</text>"#, left + 3.0)?;
        }
    }
    let mut paths = [const { String::new() }; KINDS.len()];
    for (x, shares) in columns.iter().enumerate() {
        let mut y = BAR;
        for (path, share) in paths.iter_mut().zip(shares).rev() {
            let height = share * BAR;
            if height >= 0.05 {
                y -= height;
                let _ = write!(path, "M{x} {y:.1}h1v{height:.1}h-1z");
            }
        }
    }
    let mut drawn = paths.iter().zip(COLOURS).filter(|(path, _)| !path.is_empty());
    drawn.try_for_each(|(path, (fill, _))| writeln!(out, r#"<path d="{path}" fill="{fill}"/>"#))
}

struct Axis {
    start: Duration,
    length: Duration,
}

impl Axis {
    fn x(&self, time: Duration) -> f64 {
        (time - self.start).div_duration_f64(self.length) * PLOT as f64
    }

    /// At most ten round times, with their labels.
    fn ticks(&self) -> impl Iterator<Item = (Duration, String)> {
        let [start, length] = [self.start, self.length].map(|it| it.as_micros() as u64);
        let mut steps = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
        let step = steps.find(|step| step * 10 > length).expect("the steps grow without end");
        let (unit, name) = if step >= 100_000 { (1e6, "s") } else { (1e3, "ms") };
        let times = ((start + 1).next_multiple_of(step)..=start + length).step_by(step as usize);
        times.map(move |it| (Duration::from_micros(it), format!("{} {name}", it as f64 / unit)))
    }
}

/// As much of `text` as fits in `width` pixels.
fn cut(text: &str, width: f64) -> String {
    let room = (width / CHARACTER) as usize;
    match text.chars().nth(room) {
        None => text.into(),
        Some(_) => text.chars().take(room - 1).chain(['…']).collect(),
    }
}

/// `text` as the content of an element.
fn escape(text: &str) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace(is_forbidden, "\u{fffd}")
}
