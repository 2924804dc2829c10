//! Waits for monitors.

use runtime_demo::engine::Tier;
use runtime_demo::tools::profiler::{Mode, Options};
use runtime_demo::tools::threads::{State, survey};

use crate::support::{Scratch, demo, guest, output};
use crate::{Running, wait_until};

const LOCK: Options = Options { mode: Mode::Lock, ..Options::DEFAULT };

fn queues(tier: Tier) -> Running {
    let running = Running::start("Queues", tier, true);
    wait_until("every wait", || {
        let states =
            Vec::from_iter(survey(&running.machine.vm, "test", 0).into_iter().map(|it| it.state));
        states.iter().filter(|it| matches!(it, State::Blocked { .. })).count() == 4
            && states.iter().any(|it| matches!(it, State::Waiting(_)))
            && states.contains(&State::Sleeping)
            && running.machine.vm.monitors.entering().len() == 4
    });
    running
}

#[test]
fn a_wait_counts_for_as_long_as_it_lasts_and_shows_where_the_holder_is() {
    for tier in [Tier::Interpreter, Tier::Jit] {
        let profile = queues(tier).profile_as(LOCK, 800, || ());
        let count = |part: &str| -> u64 {
            let stacks = profile.folded().into_iter().filter(|stack| stack.contains(part));
            stacks.map(|stack| stack.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
        };
        let busy = count("Queues.want;[Queues.BUSY, held];Queues.hold;Queues.churn");
        let idle = count("Queues.want;[Queues.Account, held];Queues.hold;Thread.sleep");
        assert_eq!((busy, busy + idle), (3 * idle, profile.taken), "{:#?}", profile.folded());
        // A period is a millisecond on average, and never under half of one.
        assert!(idle <= 2 * profile.duration.as_millis() as u64, "{profile}");
    }
}

#[test]
fn a_wait_can_be_split_by_thread_and_cut_to_a_depth() {
    let options = Options { by_thread: true, depth: 2, ..LOCK };
    let profile = queues(Tier::Interpreter).profile_as(options, 400, || ());
    assert_eq!(profile.threads.len(), 4, "{profile}");
    let has_both_sides = |it: &String| it.contains(";[truncated];Queues.want;[Queues.");
    assert!(profile.folded().iter().all(has_both_sides), "{:#?}", profile.folded());
}

#[test]
fn one_command_names_the_monitor_and_what_its_holder_does() {
    let scratch = Scratch::new();
    let mut command = demo();
    command.args(["profile", "--mode", "lock", "--by-line", "-o"]).arg(scratch.path("out.svg"));
    let finished = output(command.arg(guest("profiler/Contended.java")));
    let rows = Vec::from_iter(finished.err.lines().skip_while(|it| !it.contains("Top waits")));
    assert!(rows[1].ends_with("Contended.audit:7 waits for [Contended.LOG, held]"), "{rows:#?}");
    assert!(rows[2].contains("by Contended.audit:8, in Thread.sleep"), "{rows:#?}");
}

#[test]
fn a_program_with_no_contention_is_said_to_have_none() {
    let scratch = Scratch::new();
    let program =
        "class Nap { public static synchronized void main(String[] args) throws Exception {
        Thread.sleep(50); } }";
    let (out, mut command) = (scratch.path("out.svg"), demo());
    command.args(["profile", "--mode", "lock", "-o"]).arg(&out);
    let finished = output(command.arg(scratch.write("Nap.java", program)));
    assert!(finished.err.contains("No wait for a monitor was seen") && !out.exists());
}
