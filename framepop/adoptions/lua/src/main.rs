//! The debugger in a terminal: `lua-debugger SCRIPT`, with commands on standard input.

use std::process::ExitCode;

use lua_debugger::{Cause, Debugger, Session, Step};
use mlua::Lua;

const HELP: &str = "commands: step, next, finish, continue, break LINE, clear LINE, exits LINE, bt";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [script] = &arguments[..] else {
        eprintln!("usage: lua-debugger SCRIPT\n{HELP}");
        return ExitCode::from(2);
    };
    let result = Debugger::attach(&Lua::new(), prompt).and_then(|debugger| {
        debugger.with_session(Session::stop_on_entry);
        debugger.run(|lua| {
            // Unlike `load`, this takes a file as Lua does, with any `#!` line or byte order mark.
            let path = lua.create_string(script.as_encoded_bytes())?;
            lua.globals().get::<mlua::Function>("dofile")?.call::<()>(path)
        })
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

/// Takes commands until one lets the program go on, as the end of the input does.
fn prompt(session: &mut Session, cause: Cause) {
    let Some(place) = session.backtrace().next() else { return };
    let (chunk, line) = (place.chunk.escape_debug(), session.line().unwrap_or(place.function));
    match cause {
        Cause::Breakpoint => println!("{chunk}:{line}: breakpoint"),
        Cause::Step => println!("{chunk}:{line}"),
        Cause::Exit(reason) => println!("{chunk}:{line}: exit ({reason:?})"),
    }
    for command in std::io::stdin().lines().map_while(Result::ok) {
        match obey(session, &place.chunk, &command) {
            Ok(true) => return,
            Ok(false) => {}
            Err(error) => eprintln!("{error}"),
        }
    }
}

/// Returns whether the program is to go on.
fn obey(session: &mut Session, chunk: &str, command: &str) -> Result<bool, String> {
    let number = |text: &str| text.parse().map_err(|_| format!("{text:?} is not a line number"));
    let mut step =
        |step| session.step(step).map(|()| true).map_err(|it| format!("cannot step: {it}"));
    match command.split_whitespace().collect::<Vec<_>>()[..] {
        ["step"] => return step(Step::In),
        ["next"] => return step(Step::Over),
        ["finish"] => return step(Step::Out),
        ["continue"] => return Ok(true),
        ["break", line] => session.set_breakpoint(chunk, number(line)?, true),
        ["clear", line] => session.set_breakpoint(chunk, number(line)?, false),
        ["exits", line] => session.break_on_exit(chunk, number(line)?),
        ["bt"] => session.backtrace().for_each(|place| match place.function {
            0 => println!("  in {}", place.chunk.escape_debug()),
            line => println!("  in the function at {}:{line}", place.chunk.escape_debug()),
        }),
        [] => {}
        _ => return Err(HELP.to_owned()),
    }
    Ok(false)
}
