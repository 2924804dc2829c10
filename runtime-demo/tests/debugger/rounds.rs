//! Round after round of suspend, evaluate a first virtual call, resume, with the lock kept busy.
//!
//! `EVALUATION_ROUNDS` says how many, for each policy. Which rounds meet the lock is up to the OS, so
//! more are played if too few have.

use std::time::{Duration, Instant};

use runtime_demo::engine::Tier;
use runtime_demo::frontend::Source;
use runtime_demo::runtime::Protection;
use runtime_demo::tools::debugger::{Error, Refusal};

use crate::session::{MAIN, Session, options};
use crate::support::PATIENCE;

/// A dispatch slot has one first call, so a program serves only so many rounds.
const ROUNDS_A_PROGRAM: usize = 250;

/// The rounds that must have met the lock, for a run to prove anything.
const LEAST_CONTENDED: usize = 5;

#[derive(Debug, Default)]
struct Tally {
    values: usize,
    refusals: usize,
    timeouts: usize,
    /// Rounds that began with the lock held.
    contended: usize,
    compilations: u64,
}

/// Each round has a class that only the debugger calls, and one that the program then calls for
/// the first time.
fn program() -> Source {
    let classes = (0..ROUNDS_A_PROGRAM).map(|n| {
        format!(
            "class Asked{n} implements Shape {{ public int id() {{ return {n}; }} }}
             class Busy{n} implements Shape {{ public int id() {{ return {n}; }} }}"
        )
    });
    let busy = (0..ROUNDS_A_PROGRAM).map(|n| format!("new Busy{n}(),"));
    let text = format!(
        "public class Rounds implements Runnable {{
            static Shape[] busy = {{ {} }};
            static volatile int round;
            static int sink;
            static int ask(Shape shape) {{ return shape.id(); }}
            static int work(int n) {{ return n < 2 ? n : work(n - 1) + work(n - 2); }}
            void call() throws InterruptedException {{
                while (true) {{
                    sink += busy[round].id();
                    Thread.sleep(0, 200000);
                }}
            }}
            public void run() {{
                try {{ call(); }} catch (InterruptedException e) {{ return; }}
            }}
            public static void main(String[] args) {{
                new Thread(new Rounds()).start();
                while (true) {{
                    sink += work(6); // running
                    Thread.yield();
                }}
            }}
        }}
        interface Shape {{ int id(); }}
        {}",
        busy.collect::<String>(),
        classes.collect::<String>(),
    );
    Source::new("Rounds.java", text)
}

fn play(protection: Protection, rounds: usize, tally: &mut Tally) {
    let mut options = options(Tier::Tiered);
    options.engine.runtime.protection = protection;
    options.engine.hold_backpatch_lock = Duration::from_micros(300);
    let mut session = Session::of(program(), options);
    session.run_to("running", &[]);
    session.resume().unwrap();
    let machine = session.machine().clone();
    let vm = &machine.vm;
    for round in 0..rounds {
        let _ = machine.invalidate(|_| round % 2 == 0);
        // Every other round waits, for a while, for someone to take the lock.
        for _ in (0..20).take_while(|_| round % 2 == 0 && vm.slots.holder().is_none()) {
            session.next_event(Duration::from_micros(100));
        }
        tally.contended += usize::from(vm.slots.holder().is_some());
        session.pause(Some(MAIN)).unwrap();
        let filled = vm.stats.slots_filled.get();
        match session.evaluate(None, &format!("ask(new Asked{round}())")) {
            Ok(value) => {
                assert_eq!(value.text, round.to_string());
                assert_eq!(vm.stats.slots_filled.get(), filled + 1, "it was a first call");
                tally.values += 1;
            }
            Err(Error::Refused(Refusal::LockHeld(_))) => tally.refusals += 1,
            Err(Error::TimedOut(_)) => tally.timeouts += 1,
            Err(error) => panic!("round {round}: {error}"),
        }
        session.evaluate(None, &format!("round = {round}")).unwrap();
        session.resume().unwrap();
    }
    tally.compilations += vm.stats.compilations.get();
}

/// `contended` counts the rounds that met the lock.
fn tally(protection: Protection, contended: fn(&Tally) -> usize) -> (usize, Tally) {
    let least = std::env::var("EVALUATION_ROUNDS").map_or(100, |it| it.parse().unwrap());
    let (mut rounds, mut tally, start) = (0, Tally::default(), Instant::now());
    while rounds < least || contended(&tally) < LEAST_CONTENDED {
        assert!(rounds < least || start.elapsed() < PATIENCE, "too little contention: {tally:?}");
        let more = ROUNDS_A_PROGRAM.min(if rounds < least { least - rounds } else { 50 });
        play(protection, more, &mut tally);
        rounds += more;
    }
    println!("{protection:?}, {rounds} rounds: {tally:?}");
    (rounds, tally)
}

#[test]
fn by_default_every_first_virtual_call_has_its_value() {
    let (rounds, tally) = tally(Protection::NoSuspend, |it| it.contended);
    assert_eq!((tally.values, tally.refusals, tally.timeouts), (rounds, 0, 0));
}

#[test]
fn under_poll_first_a_first_virtual_call_may_be_refused_but_never_times_out() {
    let (rounds, tally) = tally(Protection::PollFirst, |it| it.refusals);
    assert_eq!((tally.values + tally.refusals, tally.timeouts), (rounds, 0));
}
