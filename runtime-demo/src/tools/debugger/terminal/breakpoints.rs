//! The commands that set, list and change breakpoints.

use std::fmt::Write;

use super::commands::{number, places};
use super::display::harmless;
use super::{Outcome, Terminal, say};
use crate::runtime::threads::FiberId;
use crate::tools::debugger::{BreakpointId, Settings};

/// The words that may follow a place. The rest of the line belongs to `if`.
const CLAUSES: [&str; 5] = ["exit", "thread", "hit", "log", "if"];

/// Splits `text` before its first word that begins a clause, passing over `skipped` words.
fn before_clause(text: &str, skipped: usize) -> (&str, &str) {
    let word = text.split_whitespace().skip(skipped).find(|word| CLAUSES.contains(word));
    let at = word.map_or(text.len(), |word| word.as_ptr().addr() - text.as_ptr().addr());
    (text[..at].trim(), &text[at..])
}

fn parse(text: &str) -> Outcome<(&str, Settings)> {
    // A method may be called `log`, say.
    let (place, mut rest) = before_clause(text, usize::from(!text.starts_with("if ")));
    let mut settings = Settings::default();
    while !rest.is_empty() {
        let (word, tail) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let (operand, next) = before_clause(tail, 0);
        rest = next;
        match word {
            "exit" if operand.is_empty() => settings.at_exit = true,
            "thread" if !operand.is_empty() => settings.thread = Some(FiberId(number(operand, 0)?)),
            "hit" => settings.hit_test = Some(operand.parse()?),
            "if" => (settings.condition, rest) = (Some(tail.trim().into()), ""),
            "log" => {
                let (message, next) =
                    quoted(tail.trim()).ok_or("`log` takes a message in quotes")?;
                (settings.message, rest) = (Some(message.into()), next.trim());
            }
            _ => return Err(format!("cannot read `{word} {operand}`; try `help break`").into()),
        }
    }
    Ok((place, settings))
}

/// Splits off a message in quotes. One between braces belongs to an expression.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let (text, mut is_inside) = (text.strip_prefix('"')?, false);
    let end = text.find(|c| {
        is_inside = if c == '{' { !is_inside } else { is_inside && c != '}' };
        c == '"' && !is_inside
    });
    end.or(text.rfind('"')).map(|end| (&text[..end], &text[end + 1..]))
}

pub fn set(terminal: &mut Terminal, rest: &str, is_temporary: bool) -> Outcome {
    let (place, settings) = parse(rest)?;
    for (source, line) in places(terminal, place)? {
        let settings = Settings { is_temporary, ..settings.clone() };
        let it = terminal.debugger.add_breakpoint_with(source, line, settings)?;
        let at = if it.settings.at_exit { "at the exit of the method at" } else { "at" };
        say(format!("Breakpoint {} {at} {}", it.id.0, terminal.place(source, it.line)));
    }
    Ok(())
}

/// The breakpoints that `text` numbers, or all if it is empty.
fn chosen(terminal: &Terminal, text: &str) -> Outcome<Vec<BreakpointId>> {
    match text {
        "" => Ok(terminal.debugger.breakpoints().iter().map(|it| it.id).collect()),
        _ => text.split_whitespace().map(|it| number(it, 0).map(BreakpointId)).collect(),
    }
}

pub fn delete(terminal: &mut Terminal, rest: &str) -> Outcome {
    let mut ids = chosen(terminal, rest)?.into_iter();
    Ok(ids.try_for_each(|id| terminal.debugger.remove_breakpoint(id))?)
}

pub fn enable(terminal: &mut Terminal, rest: &str, is_enabled: bool) -> Outcome {
    let mut ids = chosen(terminal, rest)?.into_iter();
    Ok(ids.try_for_each(|id| terminal.debugger.enable_breakpoint(id, is_enabled))?)
}

pub fn catch(terminal: &mut Terminal, rest: &str) -> Outcome {
    let class = (rest != "off").then_some(if rest.is_empty() { "Throwable" } else { rest });
    terminal.debugger.break_on_caught(class.is_some(), class)?;
    terminal.caught = class.map(Into::into);
    say(class.map_or("Not stopping at caught exceptions.".into(), |class| {
        format!("Stopping where any {class} is thrown.")
    }));
    Ok(())
}

pub fn list(terminal: &mut Terminal, _: &str) -> Outcome {
    for it in terminal.debugger.breakpoints() {
        let Settings { at_exit, thread, condition, hit_test, message, is_temporary } = &it.settings;
        let mut line = format!("{}  {}", it.id.0, terminal.place(it.source, it.line));
        line.extend(at_exit.then_some(" exit"));
        line.extend(thread.map(|thread| format!(" thread {}", thread.0)));
        line.extend(hit_test.map(|test| format!(" hit {test}")));
        line.extend(message.as_ref().map(|text| format!(" log \"{text}\"")));
        line.extend(condition.as_ref().map(|text| format!(" if {text}")));
        line.extend(is_temporary.then_some(" (temporary)"));
        line.extend((!it.is_enabled).then_some(" (disabled)"));
        if it.hits() > 0 {
            write!(line, " (hits: {})", it.hits())?;
        }
        say(harmless(&line));
    }
    if terminal.debugger.breakpoints().is_empty() {
        say("No breakpoints.");
    }
    Ok(())
}
