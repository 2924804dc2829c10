use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use crate::support::{Finished, Scratch, demo, finish, guest};

pub fn start(path: impl AsRef<std::ffi::OsStr>, commands: &str) -> Child {
    let mut command = demo();
    let mut child =
        command.args(["debug", "--tier", "jit"]).arg(path).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(commands.as_bytes()).unwrap();
    child
}

pub fn debug_basics(commands: &str) -> Finished {
    finish(start(guest("debugger/Basics.java"), commands))
}

pub fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part)
            .unwrap_or_else(|| panic!("`{part}` is missing or early in:\n{text}"))
            .1
    });
}

#[test]
fn commands_from_a_pipe_drive_a_whole_session() {
    let Finished { status, out, err } = debug_basics(
        "break square if n == 2\nrun\nbt\nnext\nlocals\nframe 1\nprint p.sum() * i\nthreads\n\
         frame 0\nreturn 100\ndelete 1\nbreak Basics.java:16\ncontinue\nfinish\ncontinue\n",
    );
    let parts = [
        "Breakpoint 1 at Basics.java:21",
        "Breakpoint 1, in thread 1 \"main\"",
        "=>   21          int result",
        "#0  Basics.square at Basics.java:21 [interpreted]\n#1  Basics.main at Basics.java:31 [",
        "n = 2\nresult = 4\n",
        "\n14\n",
        "* 1 \"main\" (runnable) in Basics.square",
        "Breakpoint 2, in thread 1",
        "Basics.main at Basics.java:33",
        "133 7\nThe program exited with status 0.\n",
    ];
    assert_in_order(&out, &parts);
    assert_eq!((status, &*err), (Some(0), ""));
}

#[test]
fn a_second_run_keeps_the_breakpoints_and_the_status_is_the_programs() {
    let Finished { status, out, .. } =
        debug_basics("b 26\nb 33\nd 1\nrun\nrun 'two words'\nc\nc\n");
    let uncaught = "Uncaught java.lang.IllegalStateException: two words";
    assert_in_order(&out, &["Breakpoint 2, in", "Breakpoint 2, in", uncaught, "status 1"]);
    assert_eq!(status, Some(1));
}

#[test]
fn mistakes_are_named_and_the_session_goes_on() {
    let Finished { out, err, .. } = debug_basics(
        "next\nfly\nbreak 28\nbreak nobody\nstart\nprint 1 +\nthread 9\nup\ncontinue\n",
    );
    let causes = [
        "not running",
        "`fly`",
        "line 28 has no code",
        "`nobody`",
        "expected",
        "no thread 9",
        "no such frame",
    ];
    assert_in_order(&err, &causes);
    assert!(out.ends_with("37 7\nThe program exited with status 0.\n"));
}

#[test]
#[cfg(unix)]
fn an_interrupt_pauses_the_program() {
    let scratch = Scratch::new();
    let text = "class Spin { public static void main(String[] args) {
        int n = 42; System.out.println(\"spinning\"); while (true) {} } }";
    let mut child = start(scratch.write("Spin.java", text), "run\nprint n\n");
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
    child.stdout = Some(output.into_inner());
    assert_in_order(&finish(child).out, &["Paused, in thread 1", "Spin.main", "\n42\n"]);
}
