//! Steps among other threads, and one thread running alone.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use runtime_demo::engine::Tier;
use runtime_demo::frontend::Source;
use runtime_demo::runtime::threads::FiberId;
use runtime_demo::tools::debugger::{Error, Options, Reason, Step, ThreadStatus};
use runtime_demo::tools::threads::State;

use crate::session::{MAIN, Session, options};
use crate::support::PATIENCE;

pub const WORKER: FiberId = FiberId(2);

/// The arguments that make a guest's threads platform ones, and virtual ones.
pub const KINDS: [&[&str]; 2] = [&[], &["virtual"]];

/// No step runs long, so a test that relied on that would fail as hung.
pub fn patient() -> Options {
    Options { step_patience: 2 * PATIENCE, ..options(Tier::Tiered) }
}

#[test]
fn a_step_ends_in_its_own_thread_and_the_others_are_reported_on_continue() {
    for arguments in KINDS {
        let mut session = Session::with("Shared", patient());
        session.break_at("shared");
        session.launch(arguments);
        let thread = session.stop().thread;
        for _ in 0..100 {
            assert_eq!(session.take_step(thread, Step::Over).thread, thread);
        }
        let is_behind = |it: &Session, other| other != thread && it.is_at(other, "shared");
        while !(2..6).any(|other| is_behind(&session, FiberId(other))) {
            assert_eq!(session.take_step(thread, Step::Over).thread, thread);
        }
        let next = session.go();
        assert!(next.thread != thread && matches!(next.reason, Reason::Breakpoint { .. }));
    }
}

/// `Holder`, with main stopped while the worker has the monitor.
pub fn holder(options: Options, arguments: &[&str]) -> Session {
    let mut session = Session::with("Holder", options);
    session.run_to("ask", arguments);
    session
}

#[test]
fn a_step_that_blocks_on_a_thread_at_a_breakpoint_reports_that_thread_at_once() {
    for arguments in KINDS {
        let mut session = holder(patient(), arguments);
        session.break_at("letting go");
        assert_eq!(session.take_step(MAIN, Step::Over).thread, WORKER);
        assert!(matches!(session.report(MAIN).unwrap().state, State::Blocked { .. }));
        assert_eq!(session.finish(), (0, "3\n".into()));
    }
}

#[test]
fn a_step_that_runs_long_reports_a_thread_that_waits_at_a_breakpoint() {
    let options = Options { step_patience: Duration::from_millis(20), ..patient() };
    let mut session = holder(options, &[]);
    session.break_at("last");
    let mut stop = session.take_step(MAIN, Step::Over);
    if stop.thread == MAIN {
        stop = session.take_step(MAIN, Step::Over);
    }
    assert_eq!(stop.thread, WORKER);
    assert_eq!(session.finish(), (0, "3\n".into()));
}

#[test]
fn a_step_off_a_threads_end_lets_the_others_be_reported() {
    let mut session = holder(patient(), &[]);
    session.break_at("last");
    assert_eq!(session.go().thread, WORKER);
    session.break_at("join");
    let stops = [(); 2].map(|()| session.take_step(WORKER, Step::Over).thread);
    assert_eq!(stops, [WORKER, MAIN]);
}

fn step_alone(session: &mut Session, thread: FiberId) -> Reason {
    let frame = session.top_frame(thread).unwrap();
    session.step_alone(frame, Step::Over).unwrap();
    session.stop().reason
}

#[test]
fn while_one_thread_steps_alone_no_other_moves() {
    let text = "public class Turns implements Runnable {
        static volatile int others;
        boolean isStepped;
        public void run() {
            while (!isStepped) { others++; Thread.yield(); }
            while (others < 100) Thread.yield();
            while (true) {
                Thread.yield(); // stepped
                try { Thread.sleep(1); } catch (InterruptedException e) { return; }
            }
        }
        public static void main(String[] args) {
            for (int i = 0; i < 5; i++) {
                Turns it = new Turns();
                it.isStepped = i == 0;
                if (args.length > 0) Thread.startVirtualThread(it); else new Thread(it).start();
            }
            while (true) { others++; Thread.yield(); }
        }
    }";
    for arguments in KINDS {
        let mut session = Session::of(Source::new("Turns.java", text), patient());
        let thread = session.run_to("stepped", arguments);
        let others = session.print(thread, "others");
        for _ in 0..20 {
            assert_eq!(step_alone(&mut session, thread), Reason::Step);
        }
        assert_eq!(session.print(thread, "others"), others);
    }
}

#[test]
fn a_thread_that_is_alone_stops_when_it_needs_another_or_ends() {
    for arguments in KINDS {
        let mut session = holder(patient(), arguments);
        session.resume_alone(MAIN).unwrap();
        let Reason::Stuck(why) = session.stop().reason else { panic!("main got the monitor") };
        assert!(why.contains("wants Holder.class, held by thread 2"), "{why}");
        session.break_at("last");
        assert_eq!(session.go().thread, WORKER);
        session.resume_alone(WORKER).unwrap();
        let Reason::Stuck(why) = session.stop().reason else { panic!("the worker went on") };
        assert!(why.contains("has ended") || why.contains("held by thread 1"), "{why}");
        assert_eq!(session.finish(), (0, "3\n".into()));
    }
}

#[test]
fn the_jit_works_for_a_thread_that_runs_alone_and_the_others_can_be_read() {
    let mut session = holder(options(Tier::Jit), &[]);
    session.break_at("last");
    assert_eq!(session.go().thread, WORKER);
    session.machine().invalidate(|_| true).unwrap();
    let compilations = session.stats().compilations.get();
    session.resume_alone(MAIN).unwrap();
    let start = Instant::now();
    while session.stats().compilations.get() == compilations {
        assert!(start.elapsed() < PATIENCE, "nothing was compiled");
        session.next_event(Duration::from_millis(1));
    }
    assert!(session.is_at(WORKER, "last"));
    assert!(matches!(session.top_frame(MAIN), Err(Error::NotStopped)));
    assert_eq!(session.finish(), (0, "3\n".into()));
}

#[test]
fn a_platform_thread_that_has_yet_to_run_is_starting_and_never_unmounted() {
    let text = "public class Fresh extends Thread {
        public static void main(String[] args) {
            int before = 0; // before
            new Fresh().start();
            before++;
        }
    }";
    let mut session = Session::of(Source::new("Fresh.java", text), patient());
    session.run_to("before", &[]);
    (0..2).for_each(|_| drop(step_alone(&mut session, MAIN)));
    assert_eq!(session.thread_status(WORKER), ThreadStatus::Starting);
    assert_eq!(session.report(WORKER).unwrap().status(), "starting");
    assert_eq!(session.finish().0, 0);
}

#[test]
fn reading_a_stack_and_evaluating_do_not_wait_for_a_handshake_with_another_thread() {
    let mut session = holder(patient(), &[]);
    let world = session.machine().vm.world.clone();
    let other = world.threads().iter().find(|it| it.name() == "guest-2").unwrap().id();
    let ((begin, begun), (end, ended)) = (mpsc::channel(), mpsc::channel());
    let handshake = std::thread::spawn(move || {
        world.request().handshake(other, |_| begin.send(()).map(|()| ended.recv_timeout(PATIENCE)))
    });
    begun.recv_timeout(PATIENCE).unwrap();
    assert_eq!(session.stack(MAIN)[0].name, "Holder.main");
    assert_eq!(session.print(MAIN, "Math.abs(size - 2)"), "2");
    end.send(()).expect("the debugger waited for every thread");
    handshake.join().unwrap().unwrap().unwrap().unwrap();
}
