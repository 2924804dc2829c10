//! What `framepop`'s events give: returned values, and breakpoints on exits. Also caught exceptions.

use std::sync::{Arc, Mutex};

use runtime_demo::engine::Tier;
use runtime_demo::frontend::Source;
use runtime_demo::tools::debugger::{Code, Error, Options, Reason, Refusal, Settings, Step};

use crate::session::{MAIN, Session, options};

const TIERS: [Tier; 3] = [Tier::Interpreter, Tier::Jit, Tier::Tiered];
const TOTAL: &str = "60026691008\n";

fn break_at_exit(session: &mut Session, method: &str, settings: Settings) {
    let (source, line) = session.find_methods(method)[0];
    session.add_breakpoint_with(source, line, Settings { at_exit: true, ..settings }).unwrap();
}

fn ended(session: &Session) -> String {
    session.ended().map_or("nothing".into(), |it| it.summary)
}

#[test]
fn a_step_out_shows_what_the_call_returned_or_threw() {
    for tier in TIERS {
        let mut session = Session::new("Exits", tier);
        session.run_to("made", &[]);
        session.take_step(MAIN, Step::Out);
        assert_eq!(session.print(MAIN, "System.gc()"), "void");
        assert_eq!(ended(&session), "Exits.make returned int[2] {0, 0}");
        session.take_step(MAIN, Step::Over);
        assert_eq!(ended(&session), "nothing");

        let id = session.break_if("relay", Some("n == 2"));
        session.go();
        session.take_step(MAIN, Step::Out);
        assert_eq!(ended(&session), "Exits.relay threw java.lang.IllegalStateException: no 2");
        session.remove_breakpoint(id).unwrap();
        assert_eq!(session.finish(), (0, TOTAL.into()));
    }
}

#[test]
fn a_step_out_shows_the_value_of_a_call_that_ends_in_osr_code() {
    let text = "public class Spin {
        static volatile boolean done;
        static String spin() {
            while (!done) {}
            return \"spun\";
        }
        public static void main(String[] args) { System.out.print(spin()); }
    }";
    let mut session = Session::of(Source::new("Spin.java", text), options(Tier::Tiered));
    session.launch(&[]);
    session.pause_when("the loop is compiled", |it| {
        it.stack(MAIN).first().is_some_and(|top| top.code == Code::Compiled)
    });
    session.print(MAIN, "done = true");
    session.take_step(MAIN, Step::Out);
    assert_eq!(ended(&session), "Spin.spin returned \"spun\"");
}

#[test]
fn an_exit_breakpoint_reports_returns_and_exceptions_with_the_frame_still_there() {
    for tier in TIERS {
        let mut session = Session::new("Exits", tier);
        break_at_exit(
            &mut session,
            "relay",
            Settings { condition: Some("n > 0".into()), ..Settings::default() },
        );
        session.launch(&[]);
        session.stop();
        for (n, how) in
            [(1, "returned int[2] {1, 1}"), (2, "threw java.lang.IllegalStateException: no 2")]
        {
            // What is on its way out moves, and so must be read again.
            session.print(MAIN, "System.gc()");
            assert_eq!(ended(&session), format!("Exits.relay {how}"));
            assert_eq!(session.print(MAIN, "n"), n.to_string());
            let frame = session.top_frame(MAIN).unwrap();
            assert!(matches!(
                session.restart_frame(frame),
                Err(Error::Immovable(Refusal::Exiting))
            ));
            assert_eq!(session.take_step(MAIN, Step::Over).reason, Reason::Step);
            assert_eq!(session.stack(MAIN).len(), 1);
            session.go();
        }
        assert_eq!(session.finish(), (0, TOTAL.into()));
    }
}

#[test]
fn every_exit_of_a_method_that_was_compiled_and_inlined_is_heard_with_no_deoptimization_for_each() {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&lines);
    let log = Arc::new(move |line: &str| sink.lock().unwrap().push(line.to_owned()));
    let mut session = Session::with("Exits", Options { log: Some(log), ..options(Tier::Jit) });
    let id = session.break_if("round", Some("round == 1"));
    session.launch(&[]);
    session.stop();
    session.remove_breakpoint(id).unwrap();
    for method in ["twice", "sum"] {
        break_at_exit(
            &mut session,
            method,
            Settings { message: Some("{n}".into()), ..Settings::default() },
        );
    }
    let before = session.stats().deoptimizations.get();
    assert_eq!(session.finish(), (0, TOTAL.into()));
    let lines = lines.lock().unwrap();
    assert_eq!(lines.len(), 2 * 3001);
    assert_eq!(lines[0], "200000: Exits.sum returned 19999900000");
    assert_eq!(lines[6001], "2999: Exits.twice returned 5998");
    assert!(session.stats().deoptimizations.get() - before < 20);
}

#[test]
fn a_caught_exception_stops_once_where_it_is_thrown_if_it_is_of_the_class() {
    for tier in TIERS {
        let mut session = Session::new("Exits", tier);
        session.break_on_caught(true, Some("RuntimeException")).unwrap();
        session.launch(&[]);
        let thrown = Reason::Caught("java.lang.IllegalStateException: no 2".into());
        assert_eq!(session.stop().reason, thrown);
        assert!(session.is_at(MAIN, "throw"));
        assert_eq!(session.finish(), (0, TOTAL.into()));
    }
    let mut session = Session::new("Exits", Tier::Jit);
    assert!(matches!(session.break_on_caught(true, Some("Exits")), Err(Error::NoSuchException(_))));
    session.break_on_caught(true, Some("Error")).unwrap();
    session.run_to("round", &[]);
    assert!(session.is_at(MAIN, "round"));
}
