//! `runtime-demo dap`. The arguments of `launch` are those of `runtime-demo debug`, in camel case.

use std::io;
use std::path::Path;

use clap::{Args, Command, FromArgMatches};
use serde_json::Value;

use super::{Failure, debug};
use crate::tools::debugger::dap::{self, Launch};

pub fn main() -> Result<i32, Failure> {
    dap::serve(io::stdin(), io::stdout(), load).map_err(Failure::cannot("answer the client"))?;
    Ok(0)
}

/// Relative paths start from `folder`.
fn load(launch: &Value, folder: &Path) -> Result<Launch, String> {
    let command = debug::Arguments::augment_args(Command::new("launch"));
    let mut flags = vec![String::from("launch")];
    for flag in command.get_arguments().filter_map(|argument| argument.get_long()) {
        let name = camel_case(flag);
        match &launch[&name] {
            Value::Bool(is_set) => flags.extend(is_set.then(|| format!("--{flag}"))),
            _ => {
                let values = words(launch, &name)?;
                flags.extend(values.iter().map(|value| format!("--{flag}={value}")));
            }
        }
    }
    let files = words(launch, "program")?;
    if files.is_empty() {
        return Err("`program` must be a path, or a list of paths".into());
    }
    // A stand-in, since a real path could look like a flag.
    flags.push("FILE".into());
    let matches = command.try_get_matches_from(flags);
    let mut arguments =
        matches.and_then(|it| debug::Arguments::from_arg_matches(&it)).map_err(|error| {
            let text = error.to_string();
            text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default().to_owned()
        })?;
    let locate = |names: &[String]| names.iter().map(|name| dap::locate(folder, name)).collect();
    arguments.program.files = locate(&files);
    arguments.program.separate = locate(&words(launch, "separate")?);
    let compiled = arguments.program.compile().map_err(Failure::into_message)?;
    Ok(Launch { compiled, options: arguments.options(), arguments: words(launch, "args")? })
}

/// The argument `name`, which is a string, a number, a list of those, or absent.
fn words(launch: &Value, name: &str) -> Result<Vec<String>, String> {
    let word = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(format!("`{name}` cannot be {value}")),
    };
    match &launch[name] {
        Value::Null => Ok(Vec::new()),
        Value::Array(values) => values.iter().map(word).collect(),
        value => word(value).map(|word| vec![word]),
    }
}

fn camel_case(flag: &str) -> String {
    let capitalize = |word: &str| word[..1].to_uppercase() + &word[1..];
    let mut words = flag.split('-');
    words.next().map(String::from).into_iter().chain(words.map(capitalize)).collect()
}
