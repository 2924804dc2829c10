use std::time::Duration;

use runtime_demo::engine::Tier;
use runtime_demo::runtime::Protection;
use runtime_demo::runtime::threads::FiberId;
use runtime_demo::tools::debugger::{Error, Options, Refusal, ThreadStatus};

use crate::session::{MAIN, Session, options};

const PLATFORM: FiberId = FiberId(2);
const VIRTUAL: FiberId = FiberId(3);

/// Evaluations that are meant to time out get this long.
const BRIEF: Duration = Duration::from_millis(100);

/// `Waits`, with its main thread stopped inside a `synchronized` block.
fn waits(options: Options) -> Session {
    let mut session = Session::with("Waits", options);
    session.run_to("ready", &[]);
    session
}

/// Lets `Waits` end, which takes every monitor that an evaluation has touched.
fn check_goes_on(mut session: Session) {
    session.resume().unwrap();
    session.pause_when("it is past its first block", |it| it.print(MAIN, "waiting") == "0");
    session.print(MAIN, "waiting = 1");
    assert_eq!(session.finish(), (0, "locked 0\nkept\n".into()));
}

#[test]
fn a_call_may_allocate_collect_throw_and_overflow() {
    for tier in [Tier::Tiered, Tier::Jit] {
        let mut options = options(tier);
        options.engine.runtime.heap_limit = 1 << 20;
        let mut session = waits(options);
        let kept = session.evaluate(None, "new long[][] {{1, 2}}").unwrap().children.unwrap();
        assert_eq!(session.print(MAIN, "churn(10000)"), "100");
        assert!(session.stats().collections.get() > 1);
        assert_eq!(session.variables(&kept.container, 0..1).unwrap()[0].text, "long[2] {1, 2}");
        assert_eq!(session.print(MAIN, "text + \"!\""), "\"kept!\"");
        assert!(session.print(MAIN, "churn(0)").contains("threw java.lang.NullPointerException"));
        assert!(session.print(MAIN, "recurse(0)").contains("threw java.lang.StackOverflowError"));
        check_goes_on(session);
    }
}

#[test]
fn an_endless_evaluation_is_abandoned_uncaught_and_releases_its_monitors() {
    let mut session = waits(options(Tier::Tiered));
    session.set_evaluation_timeout(BRIEF);
    for text in
        ["forever()", "waitOn(own)", "waitOn(spare)", "Thread.sleep(100000)", "virtual.join()"]
    {
        assert!(session.print(MAIN, text).contains("timed out"), "{text}");
    }
    session.set_evaluation_timeout(crate::support::PATIENCE);
    // The program now notifies `own`, which throws unless it has that monitor back.
    check_goes_on(session);
}

#[test]
fn a_thread_that_cannot_run_a_call_says_why_and_still_answers_the_rest() {
    let mut session = waits(options(Tier::Jit));
    session.resume().unwrap();
    session.pause_when("both wait, and main can run a call", |it| {
        let expected = [ThreadStatus::Runnable, ThreadStatus::Blocked, ThreadStatus::Unmounted];
        [MAIN, PLATFORM, VIRTUAL].map(|thread| it.thread_status(thread)) == expected
    });
    for (thread, why, depth) in [(PLATFORM, "is blocked", 0), (VIRTUAL, "is unmounted", 1)] {
        assert!(session.print(thread, "churn(1)").contains(why));
        assert_eq!(session.print(thread, "\"\" + mine[0] + mine[1]"), format!("\"{depth}42\""));
        let outer = session.stack(thread)[2].id;
        assert_eq!(
            session.evaluate(Some(outer), "depth + this.kind").unwrap().text,
            (depth + 1).to_string()
        );
    }
    assert!(session.print(MAIN, "Slow.value").contains("initializing class Waits.Slow"));
    check_goes_on(session);
}

#[test]
fn an_evaluation_that_exits_ends_the_program() {
    let mut session = waits(options(Tier::Jit));
    assert!(matches!(session.evaluate(None, "System.exit(3)"), Err(Error::Exited)));
    assert!(matches!(session.wait_for_stop(crate::support::PATIENCE), Err(Error::Exited)));
    assert_eq!(session.machine().vm.join(), 3);
}

/// `Hot`, paused while a background thread has the backpatch lock.
fn with_lock_held(protection: Protection) -> Session {
    let mut options = options(Tier::Tiered);
    options.engine.runtime.protection = protection;
    options.engine.hold_backpatch_lock = Duration::from_millis(50);
    let mut session = Session::with("Hot", options);
    session.launch(&[]);
    session.pause_when("the lock is held", |it| {
        let is_held = it.machine().vm.slots.holder().is_some();
        if !is_held {
            it.machine().invalidate(|_| true).unwrap();
        }
        is_held && it.thread_status(MAIN) == ThreadStatus::Runnable
    });
    session
}

const FIRST_VIRTUAL_CALL: &str = "new Object().equals(null)";

#[test]
fn unprotected_a_first_virtual_call_times_out_on_the_lock() {
    let mut session = with_lock_held(Protection::Unprotected);
    session.set_evaluation_timeout(BRIEF);
    assert!(matches!(session.evaluate(None, FIRST_VIRTUAL_CALL), Err(Error::TimedOut(_))));
}

#[test]
fn under_poll_first_a_held_lock_refuses_calls_and_nothing_else() {
    let mut session = with_lock_held(Protection::PollFirst);
    let refused = session.evaluate(None, FIRST_VIRTUAL_CALL);
    assert!(matches!(refused, Err(Error::Refused(Refusal::LockHeld(_)))));
    assert_eq!(session.print(MAIN, "\"done: \" + done + 1.5"), "\"done: false1.5\"");
    session.break_at("leaf");
    session.go();
    assert!(session.is_at(MAIN, "leaf"));
}

#[test]
fn setting_a_variable_does_not_change_an_operand_that_has_been_evaluated() {
    let mut session = Session::new("Operands", Tier::Tiered);
    session.run_to("inside", &[]);
    let caller = session.stack(MAIN)[1].id;
    session.evaluate(Some(caller), "n = 1000").unwrap();
    assert_eq!(session.finish(), (0, "7:last 1000\n".into()));
}
