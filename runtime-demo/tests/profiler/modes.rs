//! Wall-clock time, and profiles that are split by thread or by line.

use std::os::unix::process::CommandExt;
use std::sync::mpsc;

use runtime_demo::engine::{self, Tier};
use runtime_demo::tools::profiler::{Mode, Options};

use crate::support::{Scratch, demo, guest, output};
use crate::{FASTEST, Running, total};

const WALL: Options = Options { mode: Mode::Wall, ..Options::DEFAULT };

fn block_every_signal() {
    // SAFETY: the set is a local, which `sigfillset` initializes. Both calls are safe after a fork.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
    }
}

#[test]
fn a_program_that_beats_at_the_sampling_rate_is_split_evenly() {
    let running = Running::start("Beat", Tier::Interpreter, true);
    let profile = running.profile_as(Options { rate: 1234, ..Options::DEFAULT }, 1000, || ());
    let [first, second] = ["Beat.first", "Beat.second"].map(|name| total(&profile, name));
    // That is six standard deviations.
    assert!(first.abs_diff(second) < (first + second) / 5, "{profile}");
}

#[test]
fn wall_mode_counts_each_threads_time_however_it_waits_and_through_collections() {
    let running = Running::start("Waits", Tier::Tiered, true);
    let profile = running.profile_as(WALL, 3000, || ());
    let (main, lost) = (total(&profile, "Waits.main"), profile.lost.total());
    // What the last ticks earned may be unpaid, or paid to some threads and not yet to others.
    let slack = main / 5 + lost;
    for name in ["Waits.sleeps", "Waits.locks", "Waits.dozes", "Waits.unmounts"] {
        assert!(total(&profile, name).abs_diff(main) <= slack, "{name}\n{profile}");
    }
    assert!(lost < profile.taken / 2, "{profile}");
    assert!(main + lost <= 2 * profile.duration.as_millis() as u64, "{profile}");
    // The runtime's idle threads would have as much as each of the others.
    assert!(total(&profile, "[runtime]") < main / 2, "{profile}");
}

#[test]
fn a_lost_sample_is_charged_to_its_thread() {
    let running = Running::start("Split", Tier::Interpreter, true);
    let (deaf, is_deaf) = mpsc::channel();
    let spawned = running.machine.vm.spawn("deaf", move |me| {
        block_every_signal();
        let _running = me.thread().cooperative();
        deaf.send(()).unwrap();
        while !me.is_halting() {
            me.thread().poll();
        }
    });
    spawned.unwrap();
    is_deaf.recv().unwrap();
    for mode in [Mode::Cpu, Mode::Wall] {
        let profile = running.profile_as(Options { mode, by_thread: true, ..FASTEST }, 300, || ());
        let thread = |name| profile.threads.iter().find(|it| it.name == name).unwrap();
        assert!(thread("deaf").taken == 0 && thread("deaf").lost > 0, "{profile}");
        assert_eq!(thread("deaf").lost + thread("main").lost, profile.lost.total(), "{profile}");
        assert_eq!(total(&profile, "[thread main]"), profile.taken, "{profile}");
    }
}

#[test]
fn each_stack_starts_at_its_thread_whose_name_stays_text() {
    let running = Running::start("Waits", Tier::Interpreter, true);
    let profile = running.profile_as(Options { by_thread: true, ..WALL }, 2000, || ());
    let folded = profile.folded();
    for (thread, method) in [
        ("main]", "Waits.main"),
        ("sleeper]", "Waits.sleeps"),
        (r"<b>,\n\t]", "Waits.locks"),
        ("#", "Waits.unmounts"),
    ] {
        let stacks = Vec::from_iter(folded.iter().filter(|stack| stack.contains(method)));
        let is_its_own = |stack: &&String| stack.starts_with(&format!("[thread {thread}"));
        assert!(!stacks.is_empty() && stacks.iter().all(is_its_own), "{method} in {folded:#?}");
    }
    let summary = profile.to_string();
    assert!(summary.contains("  sleeper\n") && !summary.contains("[thread"), "{summary}");
}

#[test]
fn the_command_takes_a_mode_and_a_split() {
    let scratch = Scratch::new();
    let (out, options) =
        (scratch.path("out.folded"), ["--mode", "wall", "--by-thread", "--by-line"]);
    let program = "class Nap { public static void main(String[] args) throws Exception {
        Thread.sleep(500); } }";
    let program = scratch.write("Nap.java", program);
    let finished = output(demo().args(["profile", "-o"]).arg(&out).args(options).arg(program));
    let folded = std::fs::read_to_string(out).unwrap_or_else(|_| panic!("{finished:?}"));
    assert!(folded.contains("[thread main];Nap.main:2;Thread.sleep(long):"), "{folded}");
    assert!(finished.err.contains("Top threads"), "{finished:?}");
}

#[test]
fn the_command_samples_when_it_is_started_with_every_signal_blocked() {
    let scratch = Scratch::new();
    let (out, mut command) = (scratch.path("out.folded"), demo());
    command.args(["profile", "-o"]).arg(&out).arg(guest("profiler/Endings.java"));
    // SAFETY: the closure is safe after a fork.
    unsafe {
        command.args(["--", "return"]).pre_exec(|| {
            block_every_signal();
            Ok(())
        })
    };
    let finished = output(&mut command);
    let folded = std::fs::read_to_string(out).unwrap_or_else(|_| panic!("{finished:?}"));
    assert!(folded.contains("Endings.main;"), "{folded}");
}

#[test]
fn time_goes_to_the_line_that_takes_it_in_every_tier_and_each_caller_is_at_its_call() {
    for (tier, optimize) in [(Tier::Interpreter, true), (Tier::Jit, true), (Tier::Jit, false)] {
        let engine = engine::Options { tier, optimize, keep_positions: true, ..Default::default() };
        let running = Running::start_with("Lines", engine);
        let profile = running.profile_as(Options { by_line: true, ..FASTEST }, 2000, || ());
        let percent = |stack: &str| {
            let count = |line: &String| line.strip_prefix(stack)?.strip_prefix(' ')?.parse().ok();
            100 * profile.folded().iter().find_map(count).unwrap_or(0_u64) / profile.taken
        };
        for (stack, expected) in [
            ("Lines.main:7;Lines.both:13", 60),
            ("Lines.main:7;Lines.both:14", 20),
            ("Lines.main:8;Lines.both:13", 15),
            ("Lines.main:8;Lines.both:14", 5),
        ] {
            assert!(percent(stack).abs_diff(expected) <= 7, "{stack} in {:#?}", profile.folded());
        }
    }
}
