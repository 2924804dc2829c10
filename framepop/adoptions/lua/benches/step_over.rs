//! How long a step over one call takes, as a multiple of the run with no debugger.
//!
//! The peer is the usual Lua debugger: a depth that the call and return hooks count, which the line
//! hook compares. Errors, yields and a coroutine's end all defeat it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use lua_debugger::{Cause, Debugger, Step};
use mlua::debug::DebugEvent;
use mlua::{HookTriggers, Lua, VmState};

/// Each steps from line 5 to line 6.
const SCRIPTS: [(&str, &str); 2] = [
    (
        "calls",
        "local function fib(n)\n if n < 2 then return n end\n return fib(n - 1) + fib(n - 2)\n end
         fib(24)\n x = 1",
    ),
    (
        "loop",
        "local function sum(n)\n local s = 0 for i = 1, n do\n s = s + i % 7\n end end
         sum(500000)\n x = 1",
    ),
];

fn run(lua: &Lua, script: &str) -> mlua::Result<()> {
    lua.load(script).set_name("=script").exec()
}

fn with_framepop(script: &str) -> mlua::Result<()> {
    let stop = Rc::new(Cell::new(None));
    let seen = stop.clone();
    let debugger = Debugger::attach(&Lua::new(), move |session, cause| match cause {
        Cause::Breakpoint => session.step(Step::Over).unwrap(),
        _ => seen.set(session.line()),
    })?;
    debugger.with_session(|session| session.set_breakpoint("script", 5, true));
    debugger.run(|lua| run(lua, script))?;
    assert_eq!(stop.get(), Some(6));
    Ok(())
}

fn with_counter(script: &str) -> mlua::Result<()> {
    let (lua, stop) = (Lua::new(), Rc::new(Cell::new(None)));
    let (seen, depth, stepped) = (stop.clone(), Cell::new(0), Cell::new(None));
    lua.set_global_hook(HookTriggers::EVERY_LINE.on_calls().on_returns(), move |_, debug| {
        match (debug.event(), stepped.get()) {
            (DebugEvent::Call, _) => depth.set(depth.get() + 1),
            (DebugEvent::Ret, _) => depth.set(depth.get() - 1),
            (DebugEvent::Line, Some(at)) if depth.get() <= at => seen.set(debug.current_line()),
            // Even during a step, each line may have a breakpoint.
            (DebugEvent::Line, _) if debug.current_line() == Some(5) => {
                stepped.set(Some(depth.get()))
            }
            _ => {}
        }
        Ok(VmState::Continue)
    })?;
    run(&lua, script)?;
    assert_eq!(stop.get(), Some(6));
    Ok(())
}

fn main() -> mlua::Result<()> {
    for (name, script) in SCRIPTS {
        let ways: [fn(&str) -> mlua::Result<()>; 3] =
            [|script| run(&Lua::new(), script), with_framepop, with_counter];
        let mut best = [Duration::MAX; 3];
        for _ in 0..15 {
            for (way, best) in ways.iter().zip(&mut best) {
                let start = Instant::now();
                way(script)?;
                *best = start.elapsed().min(*best);
            }
        }
        let [_, ours, counter] = best.map(|time| time.div_duration_f64(best[0]));
        println!("{name}: free {:.1?}, framepop {ours:.1}x, counter {counter:.1}x", best[0]);
    }
    Ok(())
}
