use runtime_demo::engine::Tier;
use runtime_demo::frontend::Source;
use runtime_demo::runtime::threads::FiberId;
use runtime_demo::tools::debugger::{
    Code, Error, Options, Reason, StackFrame, Step, Stepping, ThreadStatus,
};

use crate::session::{MAIN, Session, options};

/// Where each of a seeded series of steps through `Walk` stops, and what the locals are there.
/// Also how many of the steps ended on another OS thread than they began on.
fn walk(options: Options, arguments: &[&str], seed: u64) -> (Vec<String>, u64) {
    let mut session = Session::with("Walk", options);
    let thread = session.run_to("warm", arguments);
    let (mut random, mut stops) = (seed, Vec::new());
    let carrier = |session: &Session| {
        let contexts = session.machine().vm.threads.contexts();
        let own = contexts.iter().find(|it| it.fiber().is_some_and(|fiber| fiber.id == thread));
        own.unwrap().remote().id()
    };
    let mut moves = 0;
    for _ in 0..150 {
        random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        // Stepping alone would leave no compiled caller to come back to.
        if (random >> 40).is_multiple_of(12) {
            let id = session.break_at("mark");
            (0..=(random >> 50) % 8).for_each(|_| drop(session.go()));
            session.remove_breakpoint(id).unwrap();
        }
        let step = match random >> 61 {
            0 if session.stack(thread)[0].name != "Walk.run" => Step::Out,
            0..4 => Step::Over,
            _ => Step::In,
        };
        let (before, stop) = (carrier(&session), session.take_step(thread, step));
        moves += u64::from(carrier(&session) != before);
        assert_eq!((stop.thread, stop.reason), (thread, Reason::Step));
        assert!(!session.is_watched(thread));
        let stack = session.stack(thread);
        let describe =
            |it: &StackFrame| format!("{}:{} {}", it.name, it.line, session.locals(it.id));
        stops.push(format!("{step:?} {:?}", stack.iter().map(describe).collect::<Vec<_>>()));
    }
    (stops, moves)
}

/// Returns how many steps changed carrier.
fn check_walks(arguments: &[&str]) -> u64 {
    let mut all_moves = 0;
    for seed in 1..=20 {
        // Which carrier takes a thread is up to the OS, so it may need more seeds to see a change.
        if seed > 2 && (arguments.is_empty() || all_moves > 0) {
            break;
        }
        let (expected, _) = walk(options(Tier::Interpreter), arguments, seed);
        let whole_thread = Options { stepping: Stepping::WholeThread, ..options(Tier::Jit) };
        let variants =
            [options(Tier::Jit), if seed == 1 { options(Tier::Tiered) } else { whole_thread }];
        for options in variants {
            let (stops, moves) = walk(options, arguments, seed);
            for (index, (stop, expected)) in stops.iter().zip(&expected).enumerate() {
                assert_eq!(stop, expected, "step {index} of seed {seed}");
            }
            all_moves += moves;
        }
    }
    all_moves
}

#[test]
fn random_steps_stop_where_they_do_in_the_interpreter() {
    check_walks(&[]);
}

#[test]
fn random_steps_of_a_virtual_thread_that_unmounts_stop_where_they_do_in_the_interpreter() {
    assert!(check_walks(&["virtual"]) > 0, "no step changed carrier");
}

#[test]
fn steps_go_in_over_and_out_line_by_line() {
    let mut session = Session::new("Basics", Tier::Jit);
    session.run_to("loop", &[]);
    for (step, marker) in [(Step::In, "square"), (Step::Over, "squared"), (Step::Out, "loop")] {
        session.take_step(MAIN, step);
        assert!(session.is_at(MAIN, marker), "{step:?} should stop at `{marker}`");
    }
}

#[test]
fn a_breakpoint_inside_a_stepped_over_call_wins_and_leaves_no_watch() {
    let mut session = Session::new("Basics", Tier::Jit);
    session.run_to("loop", &[]);
    let id = session.break_at("squared");
    let stop = session.take_step(MAIN, Step::Over);
    assert_eq!(stop.reason, Reason::Breakpoint { ids: vec![id], complaint: None });
    assert!(!session.is_watched(MAIN));
    session.remove_breakpoint(id).unwrap();
    assert_eq!(session.finish(), (0, "37 7\n".into()));
}

#[test]
fn a_false_condition_inside_a_stepped_over_call_leaves_the_step_alone() {
    let mut session = Session::new("Basics", Tier::Jit);
    session.run_to("loop", &[]);
    session.break_if("squared", Some("Math.abs(n) < 0"));
    assert_eq!(session.take_step(MAIN, Step::Over).reason, Reason::Step);
    assert_eq!(session.stack(MAIN).len(), 1);
}

#[test]
fn a_step_stops_once_in_each_turn_of_a_loop_of_one_statement() {
    for (source, expected) in [
        ("for (int i = 0; i < 3; i++) n++;", "3:0 3:1 3:2 4:3"),
        ("while (n < 3) n = next(n);", "3:0 3:1 3:2 4:3"),
        ("do n++; while (n < 3);", "3:0 3:1 3:2 4:3"),
        ("while (true) if (++n == 3) break;", "3:0 3:1 3:2 4:3"),
        ("while (n < 2)\nn++;", "3:0 4:0 3:1 4:1 3:2 5:2"),
    ] {
        let text = format!(
            "class Turns {{ static int n; static int next(int n) {{ return n + 1; }}
            public static void main(String[] args) {{ n = 0; // start
            {source}
            n = -1; }} }}"
        );
        for tier in [Tier::Interpreter, Tier::Jit] {
            let mut session = Session::of(Source::new("Turns.java", &*text), options(tier));
            session.run_to("start", &[]);
            let stops = expected.split(' ').map(|_| {
                session.take_step(MAIN, Step::Over);
                format!("{}:{}", session.stack(MAIN)[0].line, session.print(MAIN, "n"))
            });
            assert_eq!(stops.collect::<Vec<_>>().join(" "), expected, "{source}");
        }
    }
}

/// `Hot`, stopped just before its one-line loop, which has OSR code by now.
fn before_hot_loop(stepping: Stepping) -> Session {
    let mut session = Session::with("Hot", Options { stepping, ..options(Tier::Tiered) });
    // This never stops, but makes every call begin in the interpreter.
    session.break_if("before", Some("turns < 0"));
    session.launch(&["one line"]);
    session.pause_when("the loop is entered by OSR, call after call", |it| {
        it.stats().osr_entries.get() > 50 && it.is_at(MAIN, "one line")
    });
    session.take_step(MAIN, Step::Out);
    while !session.is_at(MAIN, "before") {
        session.take_step(MAIN, Step::In);
    }
    session
}

#[test]
fn steps_in_a_one_line_hot_loop_are_refused_osr() {
    let mut session = before_hot_loop(Stepping::OneFrame);
    session.take_step(MAIN, Step::Over);
    let (entries, refusals) =
        (session.stats().osr_entries.get(), session.stats().osr_refusals.get());
    // The interpreter looks for compiled code once in so many turns.
    (0..300).for_each(|_| drop(session.take_step(MAIN, Step::Over)));
    assert_eq!(session.print(MAIN, "i"), "300");
    assert_eq!(session.stats().osr_entries.get(), entries);
    assert!(session.stats().osr_refusals.get() > refusals);
}

#[test]
fn a_step_out_of_a_hot_loop_runs_it_compiled_unless_the_whole_thread_is_interpreted() {
    for (stepping, expected) in [(Stepping::OneFrame, 1), (Stepping::WholeThread, 0)] {
        let mut session = before_hot_loop(stepping);
        let entries = session.stats().osr_entries.get();
        session.take_step(MAIN, Step::Out);
        assert!(session.is_at(MAIN, "called"));
        assert_eq!(session.stats().osr_entries.get() - entries, expected, "{stepping:?}");
        assert!(!session.is_watched(MAIN));
    }
}

const WAITER: FiberId = FiberId(3);

fn codes(session: &Session) -> Vec<Code> {
    session.stack(WAITER).iter().map(|frame| frame.code).collect()
}

/// `Waits`, at the first stop after a step over has begun in the fourth frame of its unmounted virtual thread.
fn step_while_unmounted(breakpoint: Option<&str>) -> Session {
    let mut session = Session::new("Waits", Tier::Jit);
    session.run_to("ready", &[]);
    session.resume().unwrap();
    session.pause_when("it waits", |it| {
        it.thread_status(WAITER) == ThreadStatus::Unmounted && it.is_at(WAITER, "wait")
    });
    assert_eq!(codes(&session)[1..], [Code::Compiled; 5]);
    if let Some(marker) = breakpoint {
        session.break_if(marker, Some("depth == 1"));
    }
    session.print(MAIN, "waiting = 1");
    let watched = session.stack(WAITER)[3].id;
    session.step_from(watched, Step::Over).unwrap();
    assert_eq!(session.stop().thread, WAITER);
    session
}

#[test]
fn a_watched_frame_of_an_unmounted_virtual_thread_alone_is_deoptimized_on_mount() {
    use Code::{Compiled, Interpreted};
    let session = step_while_unmounted(Some("woken"));
    assert_eq!(codes(&session)[1..], [Compiled, Compiled, Interpreted, Compiled, Compiled]);
}

#[test]
fn a_step_in_an_unmounted_virtual_thread_ends_in_its_own_activation() {
    let mut session = step_while_unmounted(None);
    assert!(session.is_at(WAITER, "resumed"));
    assert_eq!(session.print(WAITER, "depth"), "2");
}

#[test]
fn a_restarted_frame_runs_again_with_its_parameters_as_they_are() {
    for tier in [Tier::Interpreter, Tier::Jit] {
        let mut session = Session::new("Basics", tier);
        session.run_to("squared", &[]);
        assert_eq!(session.print(MAIN, "n = 10"), "10");
        let frame = session.top_frame(MAIN).unwrap();
        session.restart_frame(frame).unwrap();
        assert!(session.is_at(MAIN, "square"));
        session.take_step(MAIN, Step::Over);
        assert_eq!(session.print(MAIN, "result"), "100");

        let main = session.stack(MAIN)[1].id;
        session.restart_frame(main).unwrap();
        assert!(session.is_at(MAIN, "first") && !session.is_watched(MAIN));
        assert_eq!(session.finish(), (0, "37 7\n".into()));
    }
}

#[test]
fn a_forced_return_gives_the_caller_its_value() {
    for tier in [Tier::Interpreter, Tier::Jit] {
        let mut session = Session::new("Basics", tier);
        session.run_to("square", &[]);
        let [frame, main] = [0, 1].map(|index| session.stack(MAIN)[index].id);
        assert!(matches!(session.return_from(frame, None), Err(Error::NeedsValue(_))));
        assert!(matches!(session.return_from(main, None), Err(Error::Outermost)));
        session.return_from(frame, Some("n + 1000")).unwrap();
        assert!(session.is_at(MAIN, "loop"));
        assert_eq!(session.finish(), (0, "1037 7\n".into()));
    }
}
