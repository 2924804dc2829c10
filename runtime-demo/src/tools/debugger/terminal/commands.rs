//! The commands, and the table that both finds and explains them.

use std::path::Path;
use std::str::FromStr;

use super::display::harmless;
use super::{Outcome, Phase, Terminal, complain, say};
use crate::bytecode::SourceId;
use crate::runtime::threads::FiberId;
use crate::tools::debugger::{BreakpointId, Container, Error, Step};

/// The frames that `bt` shows unless it is told otherwise.
const BACKTRACE: usize = 50;

pub struct Command {
    /// Its name, and then its other names.
    pub words: &'static [&'static str],
    operands: &'static str,
    purpose: &'static str,
    pub repeats: bool,
    pub action: fn(&mut Terminal, &str) -> Outcome,
}

const fn command(
    words: &'static [&'static str],
    operands: &'static str,
    purpose: &'static str,
    action: fn(&mut Terminal, &str) -> Outcome,
) -> Command {
    Command { words, operands, purpose, repeats: false, action }
}

impl Command {
    const fn repeating(self) -> Self {
        Self { repeats: true, ..self }
    }
}

#[rustfmt::skip]
pub const COMMANDS: &[Command] = &[
    command(&["break", "b"], "PLACE [if EXPR]", "Stop at LINE, FILE:LINE or METHOD", set_breakpoint),
    command(&["delete", "d"], "[N]", "Remove breakpoint N, or all of them", delete),
    command(&["breakpoints"], "", "List the breakpoints", breakpoints),
    command(&["run", "r"], "[ARG...]", "Run the program from its start", |it, rest| run(it, rest, false)),
    command(&["start"], "[ARG...]", "The same, and stop at `main`", |it, rest| run(it, rest, true)),
    command(&["continue", "c"], "", "Resume every thread; Ctrl-C pauses them", resume).repeating(),
    command(&["next", "n"], "[N]", "Go to the next line, over calls", |it, rest| step(it, rest, Step::Over)).repeating(),
    command(&["step", "s"], "[N]", "Go to the next line, into calls", |it, rest| step(it, rest, Step::In)).repeating(),
    command(&["finish", "fin"], "", "Run until the selected frame returns", |it, _| step(it, "", Step::Out)).repeating(),
    command(&["return"], "[EXPR]", "Make the selected frame return now", force_return),
    command(&["restart"], "", "Take the selected frame back to its start", restart),
    command(&["bt", "backtrace", "where"], "[N]", "List the frames, and what runs each", backtrace),
    command(&["frame", "f"], "[N]", "Select frame N", |it, rest| select(it, number(rest, it.frame)?)),
    command(&["up"], "[N]", "Select the caller", up).repeating(),
    command(&["down"], "[N]", "Select the callee", down).repeating(),
    command(&["list", "l"], "[PLACE]", "Show the source", list),
    command(&["locals"], "", "Show the selected frame's variables", locals),
    command(&["print", "p", "call"], "EXPR", "Evaluate an expression, calls included", print),
    command(&["set"], "NAME = EXPR", "Change a variable", set),
    command(&["threads"], "", "List the threads, virtual ones too", threads),
    command(&["thread", "t"], "[N]", "Select thread N", thread),
    command(&["info", "i"], "WHAT", "`breakpoints`, `locals` or `threads`", info),
    command(&["help", "h"], "[COMMAND]", "Show this", help),
    command(&["quit", "q", "exit"], "", "End the program, and leave", quit),
];

fn number<T: FromStr>(text: &str, default: T) -> Outcome<T> {
    if text.is_empty() {
        return Ok(default);
    }
    Ok(text.parse().map_err(|_| format!("`{text}` is not a number"))?)
}

/// The lines that `LINE`, `FILE:LINE` or `METHOD` names: several for an overloaded method.
fn places(terminal: &Terminal, text: &str) -> Outcome<Vec<(SourceId, u32)>> {
    let debugger = &terminal.debugger;
    let here = terminal.selected().map_or(debugger.main_place(), |it| (it.source, it.line));
    let found = match text.rsplit_once(':') {
        Some((file, line)) => vec![(debugger.find_source(Path::new(file))?, number(line, 0)?)],
        None if text.chars().all(|c| c.is_ascii_digit()) => vec![(here.0, number(text, here.1)?)],
        None => debugger.find_methods(text),
    };
    if found.is_empty() { Err(format!("there is no method `{text}`").into()) } else { Ok(found) }
}

fn set_breakpoint(terminal: &mut Terminal, rest: &str) -> Outcome {
    let rest = format!(" {rest}");
    let (place, condition) =
        rest.split_once(" if ").map_or((&*rest, None), |it| (it.0, Some(it.1)));
    for (source, line) in places(terminal, place.trim())? {
        let id = terminal.debugger.add_breakpoint(source, line, condition)?;
        say(format!("Breakpoint {} at {}", id.0, terminal.place(source, line)));
    }
    Ok(())
}

fn delete(terminal: &mut Terminal, rest: &str) -> Outcome {
    let ids: Vec<BreakpointId> = match rest {
        "" => terminal.debugger.breakpoints().iter().map(|it| it.id).collect(),
        _ => rest
            .split_whitespace()
            .map(|it| number(it, 0).map(BreakpointId))
            .collect::<Outcome<_>>()?,
    };
    Ok(ids.into_iter().try_for_each(|id| terminal.debugger.remove_breakpoint(id))?)
}

fn breakpoints(terminal: &mut Terminal, _: &str) -> Outcome {
    for it in terminal.debugger.breakpoints() {
        let condition = it.condition.as_ref().map_or(String::new(), |text| format!(" if {text}"));
        say(format!("{}  {}{}", it.id.0, terminal.place(it.source, it.line), harmless(&condition)));
    }
    if terminal.debugger.breakpoints().is_empty() {
        say("No breakpoints.");
    }
    Ok(())
}

fn run(terminal: &mut Terminal, rest: &str, stop_on_entry: bool) -> Outcome {
    if !rest.is_empty() {
        terminal.arguments = shlex::split(rest).ok_or("the arguments have an open quote")?;
    }
    if terminal.phase != Phase::NotStarted {
        let old = std::mem::replace(&mut terminal.debugger, (terminal.reload)()?);
        for (id, error) in terminal.debugger.inherit_breakpoints(&old) {
            complain(&format!("breakpoint {} is gone: {error}", id.0));
        }
    }
    terminal.debugger.break_on_uncaught(true);
    terminal.debugger.start(terminal.arguments.clone(), stop_on_entry)?;
    terminal.phase = Phase::Started;
    terminal.wait();
    Ok(())
}

fn resume(terminal: &mut Terminal, _: &str) -> Outcome {
    terminal.check_started()?;
    terminal.debugger.resume()?;
    terminal.wait();
    Ok(())
}

fn step(terminal: &mut Terminal, rest: &str, step: Step) -> Outcome {
    for _ in 0..number(rest, 1u32)? {
        terminal.debugger.step_from(terminal.selected()?.id, step)?;
        if !terminal.wait() {
            break;
        }
    }
    Ok(())
}

fn force_return(terminal: &mut Terminal, rest: &str) -> Outcome {
    terminal
        .debugger
        .return_from(terminal.selected()?.id, Some(rest).filter(|it| !it.is_empty()))?;
    select(terminal, 0)
}

fn restart(terminal: &mut Terminal, _: &str) -> Outcome {
    terminal.debugger.restart_frame(terminal.selected()?.id)?;
    select(terminal, 0)
}

fn backtrace(terminal: &mut Terminal, rest: &str) -> Outcome {
    terminal.frame_at(0)?;
    let (frames, total) = terminal.debugger.frames(terminal.thread, 0..number(rest, BACKTRACE)?)?;
    frames.iter().enumerate().for_each(|(index, frame)| terminal.show_frame(index, frame));
    if total > frames.len() {
        say(format!("({} more; `bt {total}` shows all)", total - frames.len()));
    }
    Ok(())
}

fn select(terminal: &mut Terminal, index: usize) -> Outcome {
    let frame = terminal.frame_at(index)?;
    terminal.frame = index;
    terminal.show_frame(index, &frame);
    terminal.show_source(frame.source, frame.line, 0);
    Ok(())
}

fn up(terminal: &mut Terminal, rest: &str) -> Outcome {
    select(terminal, terminal.frame.saturating_add(number(rest, 1)?))
}

fn down(terminal: &mut Terminal, rest: &str) -> Outcome {
    select(terminal, terminal.frame.checked_sub(number(rest, 1)?).ok_or(Error::NoSuchFrame)?)
}

fn list(terminal: &mut Terminal, rest: &str) -> Outcome {
    places(terminal, rest)?
        .iter()
        .for_each(|&(source, line)| terminal.show_source(source, line, 5));
    Ok(())
}

fn locals(terminal: &mut Terminal, _: &str) -> Outcome {
    let container = Container::Locals(terminal.selected()?.id);
    let locals = terminal.debugger.variables(&container, 0..usize::MAX)?;
    locals.iter().for_each(|local| say(format!("{} = {}", local.name, local.text)));
    if locals.is_empty() {
        say("No locals.");
    }
    Ok(())
}

fn print(terminal: &mut Terminal, rest: &str) -> Outcome {
    say(terminal.debugger.evaluate(Some(terminal.selected()?.id), rest)?.text);
    Ok(())
}

fn set(terminal: &mut Terminal, rest: &str) -> Outcome {
    if !rest.contains('=') {
        return Err("`set` takes an assignment, such as `set x = 1`".into());
    }
    print(terminal, rest.strip_prefix("variable ").or(rest.strip_prefix("var ")).unwrap_or(rest))
}

fn threads(terminal: &mut Terminal, _: &str) -> Outcome {
    terminal.check_started()?;
    terminal.debugger.threads().iter().for_each(|thread| terminal.show_thread(thread));
    Ok(())
}

fn thread(terminal: &mut Terminal, rest: &str) -> Outcome {
    terminal.check_started()?;
    let thread = terminal.debugger.thread(FiberId(number(rest, terminal.thread.0)?))?;
    (terminal.thread, terminal.frame) = (thread.id, 0);
    terminal.show_thread(&thread);
    terminal.selected().inspect(|it| terminal.show_source(it.source, it.line, 0)).ok();
    Ok(())
}

fn info(terminal: &mut Terminal, rest: &str) -> Outcome {
    let topics = [
        ("breakpoints", breakpoints as fn(&mut Terminal, &str) -> _),
        ("locals", locals),
        ("threads", threads),
    ];
    let topic = topics.iter().find(|(name, _)| !rest.is_empty() && name.starts_with(rest));
    topic.ok_or("`info` takes `breakpoints`, `locals` or `threads`")?.1(terminal, "")
}

fn help(_: &mut Terminal, rest: &str) -> Outcome {
    let wanted = COMMANDS.iter().filter(|it| rest.is_empty() || it.words.contains(&rest));
    let lines: Vec<String> = wanted
        .map(|it| {
            format!("{:<31} {}", format!("{} {}", it.words.join(", "), it.operands), it.purpose)
        })
        .collect();
    if lines.is_empty() {
        return Err(format!("there is no command `{rest}`").into());
    }
    say(lines.join("\n"));
    Ok(())
}

fn quit(terminal: &mut Terminal, _: &str) -> Outcome {
    terminal.is_done = true;
    Ok(())
}
