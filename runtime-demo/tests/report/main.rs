//! Devirtualization, inlining, `jit-report` and its two file formats.

#[path = "../support/mod.rs"]
mod support;

mod files;
mod fuzz;
mod optimizer;
mod profiles;
mod recordings;
mod sites;

use std::path::Path;

use serde_json::Value;
use support::{Finished, demo, guest, output};

/// Runs a command in the folder of this area's guest programs, with `files` as its first arguments.
fn command(name: &str, files: &[(&str, &Path)], line: &str) -> Finished {
    let mut command = demo();
    command.current_dir(guest("report")).arg(name);
    for (option, path) in files {
        command.args((!option.is_empty()).then_some(option)).arg(path);
    }
    output(command.args(line.split_whitespace()))
}

fn report(line: &str) -> Finished {
    command("jit-report", &[], line)
}

fn json(finished: &Finished) -> Value {
    serde_json::from_str(&finished.out).unwrap_or_else(|_| panic!("not JSON: {finished:?}"))
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn fixture(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/report/fixtures").join(name)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// The first site of `method` in a report.
fn site<'a>(report: &'a Value, method: &str) -> &'a Value {
    let found = list(&report["sites"]).iter().find(|site| site["method"] == method);
    found.unwrap_or_else(|| panic!("no site of {method} in {report:#}"))
}

/// Calls `change` on every value in `value`, the outer ones first.
fn visit(value: &mut Value, change: &mut impl FnMut(&mut Value)) {
    change(value);
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| visit(field, change)),
        _ => {}
    }
}
