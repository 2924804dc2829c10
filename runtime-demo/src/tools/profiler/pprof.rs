//! pprof's format: a gzipped `perftools.profiles.Profile`. These are the fields of its
//! `profile.proto` that we fill.

use std::io::{self, Write};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::Mode;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    /// Every text elsewhere is an index into this. The first must be empty.
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    period: i64,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    /// Keeps pprof from looking for a binary to read names from.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
    #[prost(int64, tag = "5")]
    start_line: i64,
}

impl Profile {
    fn text(&mut self, text: &str) -> i64 {
        self.string_table.push(text.into());
        self.string_table.len() as i64 - 1
    }
}

pub fn write(profile: &super::Profile, out: &mut dyn Write) -> io::Result<()> {
    let since_epoch = profile.started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let mut file = Profile {
        string_table: vec![String::new()],
        time_nanos: since_epoch.as_nanos() as i64,
        duration_nanos: profile.duration.as_nanos() as i64,
        period: profile.options.period().as_nanos() as i64,
        ..Profile::default()
    };
    let clock = match profile.options.mode {
        Mode::Cpu => "cpu",
        Mode::Wall => "wall",
        Mode::Lock => "delay",
    };
    let [count, time] = [("samples", "count"), (clock, "nanoseconds")]
        .map(|(kind, unit)| ValueType { kind: file.text(kind), unit: file.text(unit) });
    (file.sample_type, file.period_type) = (vec![count, time], Some(time));
    let filename = file.text(&profile.program);
    file.mapping.push(Mapping { id: 1, filename, has_functions: true });

    // Ids count from 1, and each function has one location.
    for (id, function) in (1..).zip(&profile.functions) {
        let name = file.text(&function.name);
        let source = function.source.as_ref();
        let (filename, start_line) = source.map_or((0, 0), |(path, line)| (file.text(path), *line));
        file.function.push(Function { id, name, filename, start_line: start_line.into() });
        let line = vec![Line { function_id: id, line: function.line.into() }];
        file.location.push(Location { id, mapping_id: 1, line });
    }
    for (stack, &count) in &profile.stacks {
        let location_id = stack.iter().rev().map(|&function| function as u64 + 1).collect();
        let count = count as i64;
        file.sample.push(Sample { location_id, value: vec![count, count * file.period] });
    }
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&file.encode_to_vec())?;
    gzip.finish().map(drop)
}
