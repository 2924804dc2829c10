//! Each script stops at `--@`, takes the given steps, and should stop at `--1`, `--2` and so on,
//! and nowhere else.

use std::sync::mpsc;

use lua_debugger::Step::{self, In, Out, Over};
use lua_debugger::{Cause, Debugger, Reason, Session};
use mlua::{Function, Lua, Thread};

/// Hidden from steps.
const LIBRARY: &str = "
    function each_then_yield(f)
        f()
        coroutine.yield()
        f()
    end
    function run_all(...)
        for _ = 1, 3 do
            for _, task in ipairs({...}) do coroutine.resume(task) end
        end
    end";

fn line_of(script: &str, mark: &str) -> Option<usize> {
    script.lines().position(|line| line.split_whitespace().any(|it| it == mark)).map(|it| it + 1)
}

/// Returns each stop after the first, with its line or, at an exit, its function's.
fn stops(
    script: &str,
    steps: &[Step],
    prepare: impl FnOnce(&mut Session),
    host: impl FnOnce(&Lua) -> mlua::Result<()>,
) -> Vec<(Cause, usize)> {
    let (start, mut steps) = (line_of(script, "--@").unwrap(), Vec::from(steps).into_iter());
    let (stopped, stops) = mpsc::channel();
    let debugger = Debugger::attach(&Lua::new(), move |session, cause| {
        session.set_breakpoint("script", start, false);
        let function = session.backtrace().next().unwrap().function;
        stopped.send((cause, session.line().unwrap_or(function))).unwrap();
        steps.next().inspect(|&step| session.step(step).unwrap());
    })
    .unwrap();
    debugger.with_session(|session| {
        session.hide("library");
        session.set_breakpoint("script", start, true);
        prepare(session);
    });
    let run = |lua: &Lua| {
        lua.load(LIBRARY).set_name("=library").exec()?;
        lua.load(script).set_name("=script").exec()?;
        host(lua)
    };
    debugger.run(run).unwrap();
    assert_eq!(stops.try_recv(), Ok((Cause::Breakpoint, start)));
    stops.try_iter().collect()
}

#[track_caller]
fn check_with(steps: &[Step], script: &str, host: impl FnOnce(&Lua) -> mlua::Result<()>) {
    let marks = (1..).map_while(|n| line_of(script, &format!("--{n}")));
    let wanted: Vec<_> = marks.map(|line| (Cause::Step, line)).collect();
    assert_eq!(stops(script, steps, |_| (), host), wanted, "{steps:?}");
}

#[track_caller]
fn check(steps: &[Step], script: &str) {
    check_with(steps, script, |_| Ok(()));
}

#[track_caller]
fn check_each(steps: &[Step], script: &str) {
    steps.iter().for_each(|&step| check(&[step], script));
}

#[test]
fn step_over_stays_in_its_activation_of_a_recursive_function() {
    check(
        &[Over],
        "function f(n)
        if n > 0 then
            f(n - 1) --@
        end
        return n --1
    end
    f(3)",
    );
}

#[test]
fn a_step_stops_in_each_turn_of_a_loop_on_one_line() {
    check(&[In, Over, Over], "for i = 1, 3 do x = i end --@ --1 --2\n x = 1 --3");
}

#[test]
fn a_call_in_a_loop_on_one_line_adds_no_stop_to_its_turn() {
    check(
        &[Over; 3],
        "local function f() return 1 end
    for i = 1, 3 do x = f() + f() end --@ --1 --2
    x = 1 --3",
    );
}

#[test]
fn step_over_and_out_skip_the_callers_next_call_on_the_same_line() {
    check_each(
        &[Over, Out],
        "function g()
        return 1
    end
    function f()
        return 2 --@
    end
    x = f() + g()
    x = 1 --1",
    );
}

#[test]
fn step_over_and_out_skip_a_native_callers_other_callbacks() {
    check_each(
        &[Over, Out],
        "table.sort({3, 1, 2}, function(a, b)
        return a < b --@
    end)
    x = 1 --1",
    );
}

#[test]
fn step_in_enters_a_native_callers_next_callback() {
    check(
        &[In],
        "table.sort({3, 1, 2}, function(a, b)
        return a < b --@ --1
    end)",
    );
}

#[test]
fn step_over_and_out_run_the_target_of_a_tail_call() {
    check_each(
        &[Over, Out],
        "function g()
        return 1
    end
    function f()
        return g() --@
    end
    f()
    x = 1 --1",
    );
}

#[test]
fn step_in_enters_a_tail_call_and_step_out_leaves_the_whole_chain() {
    check(
        &[In, Out],
        "function g(n)
        if n == 0 then return end --1
        return g(n - 1)
    end
    function f()
        return g(3) --@
    end
    f()
    x = 1 --2",
    );
}

#[test]
fn every_step_follows_an_error_to_its_pcall() {
    check_each(
        &[In, Over, Out],
        "function f()
        error('x') --@
    end
    function g()
        f()
        x = 0
    end
    pcall(g)
    x = 1 --1",
    );
}

#[test]
fn an_error_that_is_caught_deeper_does_not_move_the_step() {
    check(
        &[Over, Over, Out],
        "function fail()
        error('x')
    end
    function f()
        pcall(fail) --@
        pcall(pcall) --1
        pcall(pcall, pcall, fail) --2
        x = 0
    end
    pcall(f)
    x = 1 --3",
    );
}

#[test]
fn step_in_goes_through_pcall_and_step_out_comes_back() {
    check(
        &[In, Out],
        "function f()
        x = 0 --1
        error('x')
    end
    pcall(f) --@
    x = 1 --2",
    );
}

#[test]
fn only_step_in_enters_the_handlers_of_an_error() {
    let script = "function f()
        local guard <close> = setmetatable({}, {__close = function()
            x = 0 --closer
        end})
        error('x') --@
    end
    xpcall(f, function()
        return 1 --handler
    end)
    x = 1 --after";
    check_each(&[Over, Out], &script.replace("--after", "--1"));
    let script = script.replace("--handler", "--1").replace("--closer", "--2");
    check(&[In, In, Out], &script.replace("--after", "--3"));
}

#[test]
fn step_over_a_yield_stops_at_the_same_frames_next_line() {
    check(
        &[Over],
        "co = coroutine.wrap(function()
        coroutine.yield() --@
        x = 1 --1
    end)
    co()
    co()",
    );
}

#[test]
fn step_over_a_yield_ignores_another_coroutine_of_the_same_function() {
    check(
        &[Over, Over],
        "function body(is_stepped)
        coroutine.yield() --@
        if is_stepped then --1
            x = 1 --2
        end
    end
    a, b = coroutine.wrap(body), coroutine.wrap(body)
    a(true) b() b() a()",
    );
}

#[test]
fn every_step_off_a_coroutines_end_stops_in_its_resumer() {
    for last in ["return 1", "error('x')"] {
        check_each(
            &[In, Over, Out],
            &format!(
                "co = coroutine.create(function()
            {last} --@
        end)
        coroutine.resume(co)
        x = 1 --1"
            ),
        );
    }
    check_each(
        &[In, Over, Out],
        "co = coroutine.wrap(function()
        return 1 --@
    end)
    co()
    x = 1 --1",
    );
}

#[test]
fn step_out_of_a_coroutine_waits_for_its_end_and_its_last_resumer() {
    check(
        &[Out],
        "co = coroutine.wrap(function()
        coroutine.yield() --@
        coroutine.yield()
    end)
    co()
    co()
    coroutine.wrap(function()
        pcall(co)
        x = 1 --1
    end)()
    x = 2",
    );
}

#[test]
fn step_in_follows_control_through_resumes_and_yields() {
    check(
        &[In; 5],
        "co = coroutine.wrap(function()
        coroutine.yield() --1
        return --3
    end)
    co() --@
    co() --2
    x = 1 --4",
    );
}

#[test]
fn step_over_a_resume_skips_the_coroutine() {
    check(
        &[Over; 2],
        "co = coroutine.wrap(function()
        coroutine.yield()
    end)
    co() --@
    co() --1
    x = 1 --2",
    );
}

#[test]
fn a_step_waits_for_a_callee_that_yields_under_pcall() {
    check(
        &[Over, Out],
        "function wait()
        coroutine.yield()
        error('x')
    end
    function f()
        pcall(wait) --@
        pcall(wait) --1
    end
    co = coroutine.wrap(function()
        f()
        x = 1 --2
    end)
    co()
    co()
    co()",
    );
}

#[test]
fn a_step_waits_for_a_coroutines_tail_call_that_yields() {
    check_each(
        &[Over, Out],
        "function wait()
        coroutine.yield()
    end
    co = coroutine.wrap(function()
        return wait() --@
    end)
    co()
    co()
    x = 1 --1",
    );
}

#[test]
fn a_step_stays_with_a_coroutine_whose_other_frames_are_hidden_or_native() {
    check_each(
        &[Over, Out],
        "co = coroutine.wrap(pcall)
    co(each_then_yield, function()
        return --@
    end)
    co()
    x = 1 --1",
    );
}

#[test]
fn a_step_off_a_tasks_end_skips_a_hidden_scheduler_and_its_other_tasks() {
    check(
        &[Over, Over],
        "run_all(coroutine.create(function()
        coroutine.yield() --@
        return --1
    end), coroutine.create(function()
        coroutine.yield()
        coroutine.yield()
    end))
    x = 1 --2",
    );
}

#[test]
fn an_error_takes_a_step_through_the_coroutines_that_it_kills() {
    check_each(
        &[In, Over, Out],
        "inner = coroutine.wrap(function()
        error('x') --@
    end)
    outer = coroutine.wrap(function()
        inner()
        x = 0
    end)
    pcall(outer)
    x = 1 --1",
    );
}

#[test]
fn a_step_in_a_coroutine_that_is_closed_passes_to_the_closer() {
    for guard in ["nil", "setmetatable({}, {__close = function() x = 0 end})"] {
        check_each(
            &[Over, Out],
            &format!(
                "co = coroutine.create(function()
            local guard <close> = {guard}
            coroutine.yield() --@
            x = 0
        end)
        coroutine.resume(co)
        coroutine.close(co)
        x = 1 --1"
            ),
        );
    }
}

#[test]
fn a_step_follows_a_coroutine_that_the_host_resumes() {
    let script = "function body()
        coroutine.yield() --@
        return --1
    end
    function other()
        coroutine.yield()
        return
    end";
    check_with(&[Over, Over], script, |lua| {
        let spawn = |name| lua.create_thread(lua.globals().get::<Function>(name)?);
        let (stepped, other): (Thread, Thread) = (spawn("body")?, spawn("other")?);
        [&stepped, &other, &other, &stepped].into_iter().try_for_each(|it| it.resume::<()>(()))?;
        lua.load("x = 1").exec()
    });
}

#[test]
fn a_breakpoint_ends_a_step_that_is_waiting_in_a_coroutine() {
    let script = "co = coroutine.wrap(function()
        coroutine.yield() --@
        x = 1
    end)
    co()
    co()";
    let stops = stops(script, &[Over], |it| it.set_breakpoint("script", 6, true), |_| Ok(()));
    assert_eq!(stops, [(Cause::Breakpoint, 6)]);
}

#[test]
fn an_exit_breakpoint_hears_of_every_way_out_of_its_function() {
    let script = "function f(how, n)
        if n > 0 then f(how, n - 1) end
        return how()
    end
    f(os.clock, 0) --@
    pcall(f, error, 1)
    f(function() end, 0)
    co = coroutine.create(f)
    coroutine.resume(co, coroutine.yield, 0)
    coroutine.close(co)";
    use Reason::*;
    let exits = [Returned, Unwound, Unwound, TailCall, Unwound].map(|it| (Cause::Exit(it), 1));
    assert_eq!(stops(script, &[], |it| it.break_on_exit("script", 1), |_| Ok(())), exits);
}

#[test]
fn a_step_from_the_exit_of_an_error_goes_on_where_that_is_caught() {
    let script = "function f()
        error('x')
    end
    pcall(function()
        f() --@
        x = 0
    end)
    x = 1";
    let stops = stops(script, &[Out, Over], |it| it.break_on_exit("script", 1), |_| Ok(()));
    assert_eq!(stops, [(Cause::Exit(Reason::Unwound), 1), (Cause::Step, 8)]);
}

#[test]
fn step_over_survives_a_stack_overflow_and_its_handler() {
    // Large frames fill the stack sooner.
    let locals = ["_"; 100].join(", ");
    check(
        &[Over],
        &format!(
            "function f() local {locals} return tostring(1) .. g() end
    function g() return 1 .. f() end
    xpcall(f, tostring) --@
    x = 1 --1"
        ),
    );
}
