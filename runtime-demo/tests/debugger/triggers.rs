//! Breakpoints that are for one thread, temporary or disabled, or have counts and messages.

use std::io::Write;
use std::process::Stdio;

use runtime_demo::engine::Tier;
use runtime_demo::runtime::threads::FiberId;
use runtime_demo::tools::debugger::Settings;

use crate::session::{MAIN, Session};
use crate::support::{Finished, demo, finish, guest};
use crate::terminal::{assert_in_order, debug_basics};

fn break_with(session: &mut Session, marker: &str, settings: Settings) {
    let (source, line) = (session.source, session.line(marker));
    session.add_breakpoint_with(source, line, settings).unwrap();
}

#[test]
fn a_breakpoint_for_one_thread_stops_no_other() {
    let mut session = Session::new("Shared", Tier::Tiered);
    break_with(
        &mut session,
        "shared",
        Settings { thread: Some(FiberId(4)), ..Settings::default() },
    );
    session.launch(&[]);
    assert_eq!(session.stop().thread, FiberId(4));
    assert!((0..20).all(|_| session.go().thread == FiberId(4)));
}

#[test]
fn a_temporary_breakpoint_stops_once_however_many_threads_are_at_it() {
    let mut session = Session::new("Shared", Tier::Tiered);
    session.run_to("second", &[]);
    break_with(&mut session, "shared", Settings { is_temporary: true, ..Settings::default() });
    session.go();
    assert!(session.breakpoints().is_empty());
    session.print(MAIN, "done = true");
    assert_eq!(session.finish().0, 0);
}

#[test]
fn a_hit_count_picks_among_the_hits_whose_condition_holds() {
    for (test, condition, expected) in [
        ("3", "true", &["2"][..]),
        (">=4", "true", &["3", "4"]),
        ("% 2", "true", &["1", "3"]),
        ("< 2", "true", &["0"]),
        ("== 2", "square(i) > 3", &["3"]),
    ] {
        let mut session = Session::new("Basics", Tier::Jit);
        let (hit_test, condition) = (Some(test.parse().unwrap()), Some(condition.into()));
        break_with(&mut session, "loop", Settings { hit_test, condition, ..Settings::default() });
        session.run_to("first", &[]);
        for &i in expected {
            session.go();
            assert_eq!(session.print(MAIN, "i"), i, "{test}");
        }
        assert_eq!(session.finish().0, 0, "{test}");
    }
}

#[test]
fn the_terminal_sets_lists_and_switches_every_kind() {
    let Finished { out, err, .. } = debug_basics(
        "break 31 hit % 2 log \"i={i} {{ {p.label + \" if \"} {1 / (i - 3)}\" if i >= 0\n\
         tbreak square thread 1\nbreak sum exit\nbreak 22\ndisable 4\ncatch Error\nrun\nfinish\n\
         continue\nbreakpoints\nenable\nrun\ncontinue\n",
    );
    let parts = [
        "Breakpoint 2, in thread 1",
        "Basics.square returned 0\nBasics.main at",
        "i=1 { a \"b\"\u{fffd} if  0\n",
        "i=3 { a \"b\"\u{fffd} if  <the evaluation threw java.lang.ArithmeticException",
        "Breakpoint 3, in thread 1 \"main\"\nBasics.Point.sum returned 7\nBasics.Point.sum at",
        "1  Basics.java:31 hit % 2 log \"i=",
        "if i >= 0 (hits: 5)\n3  Basics.java:16 exit (hits: 1)\n4  Basics.java:22 (disabled)\n",
        "Breakpoint 4, in",
        "Breakpoint 4, in",
    ];
    assert_in_order(&out, &parts);
    assert_eq!(err, "");
}

#[test]
fn a_clause_that_cannot_be_read_is_named_and_sets_nothing() {
    let Finished { out, err, .. } = debug_basics(
        "break 31 hit often\nbreak 31 hit % 0\nbreak 31 thread me\nbreak 31 log bare\n\
         break 31 log \"{i\"\nbreak 31 log \"{j}\"\nbreak square exit if result > 0\n\
         catch Nothing\nenable 7\nalone maybe\nbreakpoints\n",
    );
    let causes =
        ["`often`", "`% 0`", "`me`", "quotes", "`{`", "j", "result", "`Nothing`", "7", "`on`"];
    assert_in_order(&err, &causes);
    assert_eq!(out, "No breakpoints.\n");
}

#[test]
fn a_breakpoint_on_a_line_with_no_code_can_move_to_the_next_that_has_some() {
    let mut command = demo();
    command.args(["debug", "--move-breakpoints"]).arg(guest("debugger/Basics.java"));
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"break 28\nbreak 20\nbreak 99\nrun\n").unwrap();
    let Finished { out, err, .. } = finish(child);
    assert_in_order(&out, &["1 at Basics.java:30", "2 at Basics.java:21", "=>   30"]);
    assert!(err.contains("line 99 has no code"));
}
