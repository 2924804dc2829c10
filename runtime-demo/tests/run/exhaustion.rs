//! Running out of stack and of heap.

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
