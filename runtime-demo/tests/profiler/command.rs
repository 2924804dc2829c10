//! `runtime-demo profile`, as a user runs it.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use crate::support::{Finished, Scratch, demo, finish, guest, output};

fn command(out: &Path, options: &[&str], ending: &str) -> Command {
    let mut command = demo();
    command.args(["profile", "-o"]).arg(out).args(options);
    command.arg(guest("profiler/Endings.java")).args(["--", ending]);
    command
}

fn profile(out: &Path, options: &[&str], ending: &str) -> Finished {
    output(&mut command(out, options, ending))
}

fn files_beside(path: &Path) -> usize {
    fs::read_dir(path.parent().unwrap()).unwrap().count() - 1
}

/// Checks that the file has exactly the samples that the summary counts, and returns it.
fn read_folded(path: &Path, finished: &Finished) -> String {
    let text = fs::read_to_string(path).unwrap_or_else(|_| panic!("{finished:?}"));
    let counts = text.lines().map(|line| line.split_once(' ').unwrap().1.parse::<u64>().unwrap());
    let summary = format!("Samples: {} taken", counts.sum::<u64>());
    assert!(finished.err.contains(&summary), "{finished:?}");
    text
}

#[test]
fn the_profile_is_written_however_the_program_ends_and_the_status_is_the_programs() {
    for (ending, status) in [("return", 0), ("throw", 1), ("exit", 7)] {
        let scratch = Scratch::new();
        let out = scratch.write("out.folded", "old");
        let finished = profile(&out, &[], ending);
        assert_eq!((finished.status, &*finished.out), (Some(status), "worked\n"));
        let stack = format!("Endings.main;{}", "Endings.größe(int);".repeat(51));
        assert!(read_folded(&out, &finished).contains(&(stack + "Endings.größe(long,int[]) ")));
        for part in ["by self time", "by total time", "%  Endings.main\n", " 0 truncated"] {
            assert!(finished.err.contains(part), "{finished:?}");
        }
        assert_eq!(files_beside(&out), 0);
    }
}

#[test]
fn ctrl_c_writes_the_profile_and_until_then_the_old_file_is_whole() {
    for (signal, status) in [(libc::SIGINT, 130), (libc::SIGTERM, 143), (libc::SIGKILL, 0)] {
        let scratch = Scratch::new();
        let out = scratch.write("out.folded", "old");
        let mut child = command(&out, &[], "never").spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        // SAFETY: the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(child.id() as i32, signal) };
        let finished = finish(child);
        if signal == libc::SIGKILL {
            assert_eq!(fs::read_to_string(&out).unwrap(), "old");
        } else {
            assert_eq!(finished.status, Some(status));
            assert!(read_folded(&out, &finished).contains("Endings.main;"));
        }
        assert_eq!(files_beside(&out), 0);
    }
}

#[test]
fn a_stack_that_is_too_deep_keeps_its_innermost_frames_and_is_counted() {
    let scratch = Scratch::new();
    let out = scratch.path("out.folded");
    let finished = profile(&out, &["--depth", "2"], "return");
    let text = read_folded(&out, &finished);
    assert!(text.contains("[truncated];Endings.größe(int);Endings.größe(long,int[]) "), "{text}");
    let truncated = text.lines().filter(|line| line.starts_with("[truncated]"));
    let count: u64 =
        truncated.map(|it| it.split_once(' ').unwrap().1.parse::<u64>().unwrap()).sum();
    assert!(finished.err.contains(&format!(" {count} truncated")), "{finished:?}");
}

#[test]
fn the_extension_picks_a_flame_graph_or_pprof() {
    let scratch = Scratch::new();
    let (svg, pprof) = (scratch.path("out.svg"), scratch.path("out.pb.gz"));
    assert_eq!(profile(&svg, &[], "return").status, Some(0));
    let picture = fs::read_to_string(svg).unwrap();
    assert!(picture.contains("<title>Endings.größe(int) (") && picture.trim().ends_with("</svg>"));

    assert_eq!(profile(&pprof, &[], "return").status, Some(0));
    let mut message = Vec::new();
    flate2::read::GzDecoder::new(fs::File::open(pprof).unwrap()).read_to_end(&mut message).unwrap();
    // An entry of the string table, which is field 6. `.ci/pprof` has pprof read the rest.
    assert!(message.windows(14).any(|it| it == b"\x32\x0cEndings.main"));
}

#[test]
fn a_link_and_its_targets_permissions_are_kept() {
    let scratch = Scratch::new();
    let (target, link) = (scratch.write("target", "old"), scratch.path("link.folded"));
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    read_folded(&target, &profile(&link, &[], "return"));
    assert!(link.is_symlink());
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_program_that_is_too_short_gets_a_message_and_the_old_file_stays() {
    let scratch = Scratch::new();
    let program = "class Short { public static void main(String[] args) {} }";
    let (program, out) = (scratch.write("Short.java", program), scratch.write("out.svg", "old"));
    let finished = output(demo().args(["profile", "--rate", "1", "-o"]).arg(&out).arg(program));
    assert_eq!(finished.status, Some(0));
    assert!(finished.err.contains("too short to sample"), "{finished:?}");
    assert_eq!(fs::read_to_string(out).unwrap(), "old");
}

#[test]
fn a_wrong_call_is_refused_before_the_program_runs() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("folder.svg")).unwrap();
    scratch.write("file", "");
    for (out, options, cause) in [
        ("out.png", &[][..], "must end in .svg, .folded or .pb.gz"),
        ("out.gz", &[], "must end in .svg, .folded or .pb.gz"),
        ("missing/out.svg", &[], "No such file or directory"),
        ("file/out.svg", &[], "Not a directory"),
        ("folder.svg", &[], "not a regular file"),
        ("out.svg", &["--rate", "0"], "1..=10000"),
        ("out.svg", &["--rate", "10001"], "1..=10000"),
        ("out.svg", &["--depth", "0"], "1..=16384"),
    ] {
        let finished = profile(&scratch.path(out), options, "return");
        assert_eq!((finished.status, &*finished.out), (Some(2), ""), "{out}");
        assert!(finished.err.contains(cause), "{finished:?}");
    }
}
