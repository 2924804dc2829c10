//! Exit statuses, uncaught exceptions, and output that cannot be written.

use std::io::{BufRead, BufReader};

use crate::support::{self, Scratch};
use crate::{TIERS, run};

#[test]
fn an_uncaught_exception_prints_every_frame_even_an_inlined_one() {
    let trace = "Exception in thread \"main\" java.lang.ArithmeticException: / by zero
\tat Uncaught$Exact.divide(Uncaught.java:7)
\tat Uncaught.middle(Uncaught.java:12)
\tat Uncaught.main(Uncaught.java:20)
";
    for tier in TIERS {
        assert_eq!(run(tier, &[], "Uncaught", &[]).all(), (Some(1), "207069\n", trace), "{tier}");
    }
}

#[test]
fn an_uncaught_exception_in_another_thread_ends_only_that_thread() {
    for tier in TIERS {
        let finished = run(tier, &[], "UncaughtElsewhere", &[]);
        assert_eq!((finished.status, &*finished.out), (Some(0), "main goes on\n"), "{tier}");
        for name in ["worker", ""] {
            let report = format!(
                "Exception in thread \"{name}\" java.lang.IllegalStateException: lost
\tat UncaughtElsewhere.run(UncaughtElsewhere.java:8)\n"
            );
            assert!(finished.err.contains(&report), "{tier}: {}", finished.err);
        }
    }
}

#[test]
fn a_failed_initializer_is_reported_with_its_cause() {
    for tier in TIERS {
        let finished = run(tier, &[], "UncaughtElsewhere", &["initializer"]);
        let error = "Exception in thread \"main\" java.lang.ExceptionInInitializerError
\tat UncaughtElsewhere.main(UncaughtElsewhere.java:18)
Caused by: java.lang.NumberFormatException";
        let origin = "\tat UncaughtElsewhere$Broken.<clinit>(UncaughtElsewhere.java:3)\n";
        assert!(finished.err.contains(error), "{tier}: {}", finished.err);
        assert!(finished.err.contains(origin), "{tier}: {}", finished.err);
        assert_eq!(finished.status, Some(1));
    }
}

#[test]
fn exit_ends_every_thread_at_once_with_the_low_byte_of_its_status() {
    for (tier, (how, status)) in TIERS.into_iter().cycle().zip([
        ("0", 0),
        ("42", 42),
        ("-1", 255),
        ("259", 3),
        ("virtual", 7),
    ]) {
        assert_eq!(run(tier, &[], "Endings", &[how]).all(), (Some(status), "", ""), "{how}");
    }
}

#[test]
fn the_process_waits_for_ordinary_threads_and_not_for_daemons() {
    for tier in TIERS {
        assert_eq!(run(tier, &[], "Endings", &["daemons"]).all(), (Some(0), "", ""));
        assert_eq!(run(tier, &[], "Endings", &["outlived"]).all(), (Some(0), "after main\n", ""));
        let failed = run(tier, &[], "Endings", &["throws"]);
        assert_eq!((failed.status, &*failed.out), (Some(1), "after main\n"));
    }
}

const YES: &str =
    "class Yes { static void main(String[] a) { for (;;) System.out.println(\"y\"); } }";

#[test]
fn a_closed_output_pipe_ends_the_program_quietly() {
    let scratch = Scratch::new();
    let mut child = support::demo().arg("run").arg(scratch.write("Yes.java", YES)).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), "y");
    assert_eq!(support::finish(child).all(), (Some(0), "", ""));
}

#[test]
fn a_closed_error_pipe_changes_no_status() {
    for (file, status) in [("run/Uncaught.java", 1), ("run/Missing.java", 2)] {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = support::demo();
        command.args(["run", "--stats"]).arg(support::guest(file)).stderr(writer);
        assert_eq!(support::output(&mut command).status, Some(status));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_an_error() {
    let (scratch, full) = (Scratch::new(), std::fs::File::options().write(true).open("/dev/full"));
    let mut command = support::demo();
    command.arg("run").arg(scratch.write("Yes.java", YES)).stdout(full.unwrap());
    let finished = support::output(&mut command);
    assert!(finished.err.starts_with("error: cannot write standard output"), "{finished:?}");
    assert_eq!(finished.status, Some(1));
}
