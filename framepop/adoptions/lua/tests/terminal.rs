//! The program, as a user runs it.

use std::io::Write;
use std::process::{Command, Output, Stdio};

fn debug(script: &str, commands: &str) -> Output {
    let mut child = Command::new(env!("CARGO_BIN_EXE_lua-debugger"))
        .arg(script)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(commands.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[test]
fn a_session_steps_through_a_generator() {
    let commands = "break four\nbreak 4\ncontinue\nbt\nclear 4\nnext\nexits 2\nfinish\nnext\n";
    let output = debug("squares.lua", commands);
    let transcript = [
        "squares.lua:6",
        "squares.lua:4: breakpoint",
        "  in the function at squares.lua:2",
        "  in squares.lua",
        "squares.lua:3",
        "squares.lua:2: exit (Returned)",
        "squares.lua:11",
        "5",
    ];
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), transcript);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "\"four\" is not a line number\n");
    assert!(output.status.success());
}

#[test]
fn a_missing_script_is_named() {
    let output = debug("missing.lua", "");
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot open missing.lua"));
    assert!(!output.status.success());
}
