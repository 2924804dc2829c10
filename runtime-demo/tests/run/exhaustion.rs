//! Running out of stack, of heap and of the host's memory.

use crate::{TIERS, run};

#[test]
fn ten_thousand_frames_fit_and_endless_recursion_is_a_stack_overflow_error() {
    let each_thread = "50005000\noverflow true\noverflow true\noverflow true\n";
    for tier in TIERS {
        let finished = run(tier, &[], "Recursion", &[]);
        assert_eq!(finished.out, each_thread.repeat(2), "{tier}");
        let trace = "\tat Recursion.endless(Recursion.java:7)\n".repeat(1024);
        let report = format!("Exception in thread \"main\" java.lang.StackOverflowError\n{trace}");
        assert_eq!((finished.status, finished.err), (Some(1), report), "{tier}");
    }
}

#[test]
fn a_full_heap_is_an_out_of_memory_error_even_if_it_stays_full() {
    let report = "Exception in thread \"main\" java.lang.OutOfMemoryError: Java heap space\n";
    for tier in TIERS {
        for arguments in [&[][..], &["keep"]] {
            let finished = run(tier, &["--heap", "512k"], "FullHeap", arguments);
            assert_eq!(finished.out, "full 0\nfull 1\nfull 2\nfull 3\n".repeat(2), "{tier}");
            assert!(finished.err.starts_with(report), "{tier}: {}", finished.err);
            assert_eq!(finished.status, Some(1), "{tier}");
        }
    }
}

#[test]
fn an_overflow_in_an_initializer_or_the_library_leaves_nothing_half_done() {
    for tier in TIERS {
        let finished = run(tier, &[], "StackEnd", &[]);
        assert_eq!(finished.all(), (Some(0), "printed\nwhole\nwhole\n12345 1\n", ""), "{tier}");
    }
}

#[test]
fn the_heap_option_bounds_identity_hashes_and_the_frames_of_virtual_threads() {
    for (kind, message) in [("hashes", "Java heap space"), ("frames", "virtual threads")] {
        let finished = run("tiered", &["--heap", "2m"], "Greedy", &[kind]);
        assert!(finished.status == Some(0) && finished.out.contains(message), "{finished:?}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn under_a_cap_on_address_space_the_defaults_start_and_a_refusal_is_an_error() {
    use crate::support::{capped, guest, output};

    for (kilobytes, kind, message) in
        [(3_000_000, "threads", "native thread"), (2_600_000, "frames", "native memory")]
    {
        let mut command = capped(kilobytes);
        let finished = output(command.arg("run").arg(guest("run/Greedy.java")).args(["--", kind]));
        assert!(finished.status == Some(0) && finished.out.contains(message), "{finished:?}");
    }
}
