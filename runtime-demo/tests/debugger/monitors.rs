//! Evaluations and conditions that need a monitor, and what is said of who holds and wants each.

use std::io::{BufRead, BufReader};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use runtime_demo::engine::Tier;
use runtime_demo::frontend::Source;
use runtime_demo::tools::debugger::{Error, Reason, Refusal, Step};
use runtime_demo::tools::threads::{Dump, State};

use crate::session::{MAIN, Session, options};
use crate::support::{PATIENCE, Scratch, demo, finish, guest};
use crate::terminal::{assert_in_order, start};
use crate::threads::{KINDS, WORKER, holder, patient};

#[test]
fn an_evaluation_that_needs_a_suspended_threads_monitor_is_refused_naming_the_holder() {
    for arguments in KINDS {
        let mut session = holder(patient(), arguments);
        let Err(Error::Refused(Refusal::MonitorHeld { monitor, holder })) =
            session.evaluate(None, "size()")
        else {
            panic!("it was not refused");
        };
        assert_eq!((&*monitor, holder.id), ("Holder.class", WORKER));
        assert_eq!(session.finish(), (0, "3\n".into()));
    }
}

#[test]
fn a_condition_that_needs_a_monitor_lets_its_holder_run_until_it_lets_go() {
    for arguments in KINDS {
        let mut session = Session::with("Holder", patient());
        let never = session.break_if("held", Some("askForSize() != 3"));
        let always = session.break_if("ask", Some("size() == 3"));
        session.launch(arguments);
        assert_eq!(
            session.stop().reason,
            Reason::Breakpoint { ids: vec![always], complaint: None }
        );
        assert_eq!(session.breakpoints().iter().find(|it| it.id == never).unwrap().hits(), 0);
        assert_eq!(session.finish(), (0, "3\n".into()));
    }
}

#[test]
fn a_condition_waits_through_a_stop_of_the_monitors_holder_and_its_frames_are_not_shown() {
    let mut session = Session::with("Holder", patient());
    session.break_if("held", Some("askForSize() != 3"));
    session.break_at("letting go");
    session.launch(&[]);
    assert_eq!(session.stop().thread, WORKER);
    assert!(session.is_at(MAIN, "held") && session.stack(MAIN).len() == 1);
    assert!(session.print(MAIN, "size()").contains("the thread is blocked"));
    assert_eq!(session.take_step(MAIN, Step::Over).reason, Reason::Step);
    assert!(session.is_at(MAIN, "ask"));
    assert_eq!(session.finish(), (0, "3\n".into()));
}

#[test]
fn a_condition_that_waits_for_ever_times_out_and_stops() {
    let mut session = Session::with("Holder", patient());
    session.set_evaluation_timeout(Duration::from_millis(50));
    session.break_if("held", Some("size() != 3"));
    session.launch(&[]);
    let Reason::Breakpoint { complaint, .. } = session.stop().reason else { panic!() };
    assert!(complaint.unwrap().contains("timed out"));
    assert_eq!(session.finish(), (0, "3\n".into()));
}

/// `dump` is of `Deadlock`, once every thread is stuck.
fn check_deadlock(dump: &str) {
    let parts = [
        "thread 1 \"main\" (",
        "thread 2 \"ab\" (blocked: wants Deadlock.RIGHT, held by thread 3 \"ba\")\n",
        "    holds Deadlock.LEFT\n    #0  Deadlock.run at Deadlock.java:16\n",
        "thread 4 \"listener\\u{1b}[2J\" (waiting on Deadlock.BELL)\n    #0 ",
        "thread 5 \"virtual-5\" (virtual, unmounted, blocked: wants Deadlock.LEFT, held by thread 2",
    ];
    assert_in_order(dump, &parts);
    let cycle = "\n\nDeadlock
    thread 2 \"ab\" is blocked: wants Deadlock.RIGHT, held by thread 3 \"ba\"
    thread 3 \"ba\" is blocked: wants Deadlock.LEFT, held by thread 2 \"ab\"\n";
    assert!(dump.ends_with(cycle), "{dump}");
}

fn is_settled(dump: &str) -> bool {
    dump.matches("wants").count() == 5 && dump.contains("waiting on")
}

#[test]
fn a_deadlock_is_told_with_who_holds_and_who_wants_each_monitor() {
    for tier in [Tier::Interpreter, Tier::Jit] {
        let mut session = Session::new("Deadlock", tier);
        session.launch(&[]);
        let dump = |it: &Session| Dump(&it.survey(10)).to_string();
        session.pause_when("all are stuck", |it| is_settled(&dump(it)));
        check_deadlock(&dump(&session));
    }
}

#[test]
fn a_cycle_may_pass_through_a_join_and_a_class_initializer() {
    let text = "public class Knot extends Thread {
        static class Slow {
            static int value = begin();
            static int begin() {
                Thread other = new Knot();
                other.start();
                try { other.join(); } catch (InterruptedException e) { return 0; }
                return 1;
            }
        }
        public void run() { System.out.println(Slow.value); }
        public static void main(String[] args) { System.out.println(Slow.value); }
    }";
    let mut session = Session::of(Source::new("Knot.java", text), options(Tier::Jit));
    session.launch(&[]);
    session.pause_when("both wait", |it| {
        let states: Vec<State> = it.survey(0).into_iter().map(|it| it.state).collect();
        matches!(states[..], [State::Joining(_), State::Initializing { .. }])
    });
    let parts =
        ["Deadlock\n", "for thread 2 \"Thread-0\" to end", "class Knot.Slow, which thread 1"];
    assert_in_order(&Dump(&session.survey(0)).to_string(), &parts);
}

#[test]
fn the_terminal_lists_each_threads_state_and_every_stack() {
    let commands = "break 41\nrun\nalone\nthreads\nbt all\nprint size()\ncontinue\n";
    let finished = finish(start(guest("debugger/Holder.java"), commands));
    let parts = [
        "* 1 \"main\" (runnable) in Holder.main at Holder.java:41\n",
        "  2 \"worker\" (runnable) in Holder.keep at Holder.java:",
        ", holding Holder.class\nthread 1 \"main\" (runnable)\n    #0  Holder.main",
        "    holds Holder.class\n    #0  Holder.keep",
        "    #1  Holder.run",
        "No other thread may run, and thread 1 \"main\" is blocked: wants Holder.class",
    ];
    assert_in_order(&finished.out, &parts);
    assert!(!finished.out.contains("Deadlock"));
    assert!(finished.err.contains("Holder.class, held by the suspended thread 2 \"worker\""));
}

#[test]
fn sigquit_dumps_every_thread_and_the_program_goes_on() {
    let scratch = Scratch::new();
    let (path, mut command) = (scratch.path("dumps"), demo());
    command.arg("run").arg(guest("debugger/Deadlock.java"));
    let mut child = command.stderr(std::fs::File::create(&path).unwrap()).spawn().unwrap();
    let (id, output) = (child.id().to_string(), child.stdout.take().unwrap());
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || BufReader::new(output).lines().try_for_each(|it| sender.send(it)));
    lines.recv_timeout(PATIENCE).expect("the program should start").unwrap();

    let (start, mut settled) = (Instant::now(), Vec::new());
    while settled.len() < 2 && start.elapsed() < PATIENCE && child.try_wait().unwrap().is_none() {
        Command::new("kill").args(["-QUIT", &id]).status().unwrap();
        let text = std::fs::read_to_string(&path).unwrap();
        let dumps = text.split("thread 1 \"main\"").map(|rest| format!("thread 1 \"main\"{rest}"));
        settled = dumps.filter(|dump| is_settled(dump)).collect();
    }
    let has_gone_on = child.try_wait().unwrap().is_none();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(has_gone_on);
    check_deadlock(settled.first().expect("no dump had the deadlock"));
}
