//! Whom `--pauses` blames on a processor that other programs want too.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::run;

/// Ends the rivals, even if the test fails.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Each account of a late thread, from a run that shares one processor with three busy threads.
fn accounts(case: &str) -> Vec<String> {
    // SAFETY: the set is plain data, and the calls change only this thread and what it starts.
    unsafe {
        let mut one: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&one), &one), 0);
    }
    let is_over = AtomicBool::new(false);
    let finished = std::thread::scope(|scope| {
        let _finish = Finish(&is_over);
        (0..3).for_each(|_| {
            drop(scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    std::hint::spin_loop()
                }
            }))
        });
        run("interpreter", &["--pauses", "--unbounded-work"], "Crowded", &[case])
    });
    assert_eq!(finished.status, Some(0), "{finished:?}");
    let parts = finished.err.lines().flat_map(|line| line.split("; "));
    parts.filter(|part| part.contains(" late")).map(String::from).collect()
}

#[test]
fn a_line_that_polls_is_not_blamed_for_a_thread_that_had_no_processor() {
    let accounts = accounts("spin");
    let excused =
        accounts.iter().filter(|it| it.ends_with(" late, mostly waiting for a processor"));
    // A thread's clock also counts the interrupts that it happens to serve.
    assert!(2 * excused.count() > accounts.len(), "{accounts:#?}");
}

#[test]
fn a_line_that_does_not_poll_is_blamed_however_little_of_the_processor_it_had() {
    let accounts = accounts("copy");
    let is_blamed = |it: &String| {
        it.starts_with("copier was ") && it.contains(" in Crowded.shift:8, with a processor for ")
    };
    assert!(accounts.iter().any(is_blamed), "{accounts:#?}");
    let is_excused = |it: &String| it.contains(" in Crowded.") && it.contains("mostly waiting");
    assert!(!accounts.iter().any(is_excused), "{accounts:#?}");
}
