//! The commands, and the table that both finds and explains them.

use std::path::Path;
use std::str::FromStr;

use super::{Outcome, Phase, Terminal, breakpoints, complain, say};
use crate::bytecode::SourceId;
use crate::runtime::threads::FiberId;
use crate::tools::debugger::{Container, Error, Step};
use crate::tools::threads::Dump;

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
    command(&["break", "b"], "PLACE [CLAUSE...]", "Stop at LINE, FILE:LINE or METHOD", |it, rest| breakpoints::set(it, rest, false)),
    command(&["tbreak"], "PLACE [CLAUSE...]", "The same, once", |it, rest| breakpoints::set(it, rest, true)),
    command(&["delete", "d"], "[N]", "Remove breakpoint N, or all of them", breakpoints::delete),
    command(&["disable"], "[N]", "Turn breakpoint N off, or all of them", |it, rest| breakpoints::enable(it, rest, false)),
    command(&["enable"], "[N]", "Turn it on again", |it, rest| breakpoints::enable(it, rest, true)),
    command(&["breakpoints"], "", "List the breakpoints", breakpoints::list),
    command(&["catch"], "[CLASS|off]", "Stop at exceptions that will be caught too", breakpoints::catch),
    command(&["run", "r"], "[ARG...]", "Run the program from its start", |it, rest| run(it, rest, false)),
    command(&["start"], "[ARG...]", "The same, and stop at `main`", |it, rest| run(it, rest, true)),
    command(&["continue", "c"], "", "Resume every thread; Ctrl-C pauses them", resume).repeating(),
    command(&["next", "n"], "[N]", "Go to the next line, over calls", |it, rest| step(it, rest, Step::Over)).repeating(),
    command(&["step", "s"], "[N]", "Go to the next line, into calls", |it, rest| step(it, rest, Step::In)).repeating(),
    command(&["finish", "fin"], "", "Run until the selected frame returns", |it, _| step(it, "", Step::Out)).repeating(),
    command(&["alone"], "[on|off]", "Move only the selected thread, or all", alone),
    command(&["return"], "[EXPR]", "Make the selected frame return now", force_return),
    command(&["restart"], "", "Take the selected frame back to its start", restart),
    command(&["bt", "backtrace", "where"], "[all] [N]", "List the frames, or every thread's", backtrace),
    command(&["frame", "f"], "[N]", "Select frame N", |it, rest| select(it, number(rest, it.frame)?)),
    command(&["up"], "[N]", "Select the caller", up).repeating(),
    command(&["down"], "[N]", "Select the callee", down).repeating(),
    command(&["list", "l"], "[PLACE]", "Show the source", list),
    command(&["locals"], "", "Show the selected frame's variables", locals),
    command(&["print", "p", "call"], "EXPR", "Evaluate an expression, calls included", print),
    command(&["set"], "NAME = EXPR", "Change a variable", set),
    command(&["threads"], "", "List the threads, and what each waits for", threads),
    command(&["thread", "t"], "[N]", "Select thread N", thread),
    command(&["info", "i"], "WHAT", "`breakpoints`, `locals` or `threads`", info),
    command(&["help", "h"], "[COMMAND]", "Show this", help),
    command(&["quit", "q", "exit"], "", "End the program, and leave", quit),
];

const CLAUSES: &str = "
A breakpoint's clauses:
  exit                          When the method returns or throws, instead
  thread N                      Only in that thread
  hit COUNT                     Only on hits such as 5, >= 5 or % 5
  log \"TEXT\"                    Print TEXT, with each {EXPR}, and go on
  if EXPR                       Only where EXPR is true; this comes last";

pub fn number<T: FromStr>(text: &str, default: T) -> Outcome<T> {
    if text.is_empty() {
        return Ok(default);
    }
    Ok(text.parse().map_err(|_| format!("`{text}` is not a number"))?)
}

/// The lines that `LINE`, `FILE:LINE` or `METHOD` names: several for an overloaded method.
pub fn places(terminal: &Terminal, text: &str) -> Outcome<Vec<(SourceId, u32)>> {
    let debugger = &terminal.debugger;
    let here = terminal.selected().map_or(debugger.main_place(), |it| (it.source, it.line));
    let found = match text.rsplit_once(':') {
        Some((file, line)) => vec![(debugger.find_source(Path::new(file))?, number(line, 0)?)],
        None if text.chars().all(|c| c.is_ascii_digit()) => vec![(here.0, number(text, here.1)?)],
        None => debugger.find_methods(text),
    };
    if found.is_empty() { Err(format!("there is no method `{text}`").into()) } else { Ok(found) }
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
    let caught = terminal.caught.as_deref();
    if let Err(error) = terminal.debugger.break_on_caught(caught.is_some(), caught) {
        complain(&error.to_string());
    }
    terminal.debugger.start(terminal.arguments.clone(), stop_on_entry)?;
    terminal.phase = Phase::Started;
    terminal.wait();
    Ok(())
}

fn resume(terminal: &mut Terminal, _: &str) -> Outcome {
    terminal.check_started()?;
    match terminal.is_alone {
        true => terminal.debugger.resume_alone(terminal.thread)?,
        false => terminal.debugger.resume()?,
    }
    terminal.wait();
    Ok(())
}

fn step(terminal: &mut Terminal, rest: &str, step: Step) -> Outcome {
    for _ in 0..number(rest, 1u32)? {
        let frame = terminal.selected()?.id;
        match terminal.is_alone {
            true => terminal.debugger.step_alone(frame, step)?,
            false => terminal.debugger.step_from(frame, step)?,
        }
        if !terminal.wait() {
            break;
        }
    }
    Ok(())
}

fn alone(terminal: &mut Terminal, rest: &str) -> Outcome {
    terminal.is_alone = match rest {
        "" | "on" => true,
        "off" => false,
        _ => return Err("`alone` takes `on` or `off`".into()),
    };
    say(if terminal.is_alone {
        "Only the selected thread will run."
    } else {
        "All threads will run."
    });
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
    if let Some(rest) = rest.strip_prefix("all") {
        terminal.check_started()?;
        let reports = terminal.debugger.survey(number(rest.trim(), BACKTRACE)?);
        say(Dump(&reports).to_string().trim_end());
        return Ok(());
    }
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
    terminal.debugger.survey(1).iter().for_each(|report| terminal.show_thread(report));
    Ok(())
}

fn thread(terminal: &mut Terminal, rest: &str) -> Outcome {
    terminal.check_started()?;
    let report = terminal.debugger.report(FiberId(number(rest, terminal.thread.0)?))?;
    (terminal.thread, terminal.frame) = (report.thread.id, 0);
    terminal.show_thread(&report);
    terminal.selected().inspect(|it| terminal.show_source(it.source, it.line, 0)).ok();
    Ok(())
}

fn info(terminal: &mut Terminal, rest: &str) -> Outcome {
    let topics = [
        ("breakpoints", breakpoints::list as fn(&mut Terminal, &str) -> _),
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
    if matches!(rest, "" | "break" | "b" | "tbreak") {
        say(CLAUSES);
    }
    Ok(())
}

fn quit(terminal: &mut Terminal, _: &str) -> Outcome {
    terminal.is_done = true;
    Ok(())
}
