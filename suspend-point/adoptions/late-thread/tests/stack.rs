//! The example, as a user runs it.

use std::process::Command;

#[test]
fn the_late_thread_is_named_with_the_function_that_does_not_poll_and_its_callers() {
    let output = Command::new("timeout").args(["120", env!("CARGO_BIN_EXE_late-thread")]).output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let parts = ["copier is ", "copy_without_polling:", "late_thread::main", "the stop began"];
    let places =
        parts.map(|part| text.find(part).unwrap_or_else(|| panic!("no {part} in:\n{text}")));
    assert!(places.is_sorted(), "{text}");
}
