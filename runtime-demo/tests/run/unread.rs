//! Standard error that nobody reads holds up neither the program nor a signal.

use std::io::{self, BufRead, BufReader, PipeReader};
use std::process::Child;
use std::sync::mpsc;

use crate::pauses::interrupt;
use crate::support::{PATIENCE, Scratch, demo, finish};

const COLLECTIONS: usize = 4000;

/// Starts `command` on a program that runs `first`, says so, and runs `then`. Returns once it has said so.
fn start(command: &[&str], first: &str, then: &str) -> (Child, PipeReader) {
    let text = format!(
        "class Main {{ public static void main(String[] args) throws Exception {{
            {first} System.out.println(); {then} }} }}"
    );
    let (scratch, (errors, writer)) = (Scratch::new(), io::pipe().unwrap());
    let file = scratch.write("Main.java", text);
    let mut child = demo().args(command).arg(file).stderr(writer).spawn().unwrap();
    let (out, (sender, said)) = (child.stdout.take().unwrap(), mpsc::channel());
    std::thread::spawn(move || sender.send(BufReader::new(out).lines().next()));
    if !matches!(said.recv_timeout(PATIENCE), Ok(Some(_))) {
        panic!("the program was held up: {:?}", interrupt(child, libc::SIGKILL));
    }
    (child, errors)
}

/// Enough to fill the pipe and the backlog, since each line has the thread's name.
fn many_pauses() -> String {
    let name = "n".repeat(80);
    format!(
        "Thread.currentThread().setName(\"{name}\");
        for (int i = 0; i < {COLLECTIONS}; i++) System.gc();"
    )
}

#[test]
fn the_lines_that_a_late_reader_has_missed_are_counted_and_the_results_are_not_among_them() {
    let (child, errors) = start(&["run", "--pauses", "--stats"], &many_pauses(), "");
    let text = io::read_to_string(errors).unwrap();
    assert_eq!(finish(child).status, Some(0));
    let count =
        |line: &str| line.strip_prefix("warning: ")?.split_once(" lines dropped")?.0.parse().ok();
    let dropped: usize = text.lines().filter_map::<usize, _>(count).sum();
    let shown = text.lines().filter(|line| line.starts_with("pause at ")).count();
    assert!(dropped > 0 && shown + dropped == COLLECTIONS, "{shown} and {dropped}");
    assert!(text.lines().last().unwrap().starts_with("longest pause: "));
}

#[test]
fn the_process_ends_although_its_lines_are_never_read() {
    let (child, _unread) = start(&["run", "--pauses"], &many_pauses(), "System.exit(7);");
    assert_eq!(finish(child).status, Some(7));
}

#[test]
fn a_signal_ends_a_run_whose_lines_are_not_read() {
    let (child, _unread) = start(&["run", "--pauses"], &many_pauses(), "Thread.sleep(1000000);");
    assert_eq!(interrupt(child, libc::SIGTERM).status, Some(143));
}

#[test]
fn a_signal_ends_a_run_and_a_profile_whose_program_has_filled_standard_error_itself() {
    // One print is more than a pipe holds, so once a byte of it has come the program is stuck.
    let flood = "String s = \"x\"; for (int i = 0; i < 21; i++) s += s; System.err.println(s);";
    let scratch = Scratch::new();
    let folded = scratch.path("out.folded");
    for command in [&["run", "--stats"][..], &["profile", "-o", folded.to_str().unwrap()]] {
        let (child, mut errors) = start(command, "", flood);
        io::Read::read_exact(&mut errors, &mut [0]).unwrap();
        assert_eq!(interrupt(child, libc::SIGINT).status, Some(130));
    }
}
