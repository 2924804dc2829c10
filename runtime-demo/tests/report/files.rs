//! Reading and writing the two formats.

use std::fs;

use crate::support::Scratch;
use crate::{command, fixture, read_json};

#[test]
fn a_bad_file_is_refused_by_name_before_the_program_runs() {
    let [profile, recording] = ["profile-1.json", "recording-1.json"]
        .map(|name| fs::read_to_string(fixture(name)).unwrap());
    for (option, line, own, other) in [
        ("--load-profile", "Zoo.java -- cat 1", &profile, &recording),
        ("--replay", "", &recording, &profile),
    ] {
        let scratch = Scratch::new();
        let newer = own.replace("\"version\":1", "\"version\":99,\"methods\":0");
        let damaged = own.replace("\"methods\"", "\"other\"");
        for (path, complaint) in [
            (scratch.write("half", &own[..own.len() / 2]), "is truncated"),
            (scratch.write("empty", ""), "is truncated"),
            (scratch.write("other", other), "is not a runtime-demo"),
            (scratch.write("binary", b"\x7fELF\xff\0"), "is not a runtime-demo"),
            (scratch.write("json", "{\"version\": 1}"), "is not a runtime-demo"),
            (scratch.write("newer", newer), "is from a newer build"),
            (scratch.write("damaged", damaged), "is damaged: missing field `methods`"),
            (scratch.path("missing"), "cannot read"),
        ] {
            let finished = command("jit-report", &[(option, &path)], line);
            assert_eq!((finished.status, &*finished.out), (Some(2), ""), "{finished:?}");
            let [error] = finished.err.lines().collect::<Vec<_>>()[..] else {
                panic!("{finished:?}")
            };
            assert!(error.contains(complaint) && error.contains(path.to_str().unwrap()), "{error}");
        }
    }
}

#[test]
fn a_file_with_a_byte_order_mark_opens_as_it_does_without() {
    for (option, name, line) in [
        ("--load-profile", "profile-1.json", "--tier interpreter Zoo.java -- hen 9"),
        ("--replay", "recording-1.json", ""),
    ] {
        let (scratch, plain) =
            (Scratch::new(), command("jit-report", &[(option, &fixture(name))], line));
        let text = format!("\u{feff}{}", fs::read_to_string(fixture(name)).unwrap());
        let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
        for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), Vec::from(&*text)] {
            let marked = command("jit-report", &[(option, &scratch.write(name, bytes))], line);
            assert_eq!((marked.status, &marked.out), (Some(0), &plain.out), "{marked:?}");
        }
    }
}

#[test]
fn a_file_is_replaced_and_not_written_over() {
    for (option, version) in [("--save-profile", 1), ("--record", 3)] {
        let scratch = Scratch::new();
        let path = scratch.write("file", "old");
        fs::hard_link(&path, scratch.path("link")).unwrap();
        assert_eq!(command("jit-report", &[(option, &path)], "Missing.java").status, Some(2));
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");

        assert_eq!(command("jit-report", &[(option, &path)], "DefaultMethod.java").status, Some(0));
        assert_eq!(read_json(&path)["version"], version);
        assert_eq!(fs::read_to_string(scratch.path("link")).unwrap(), "old");
        assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 2, "a draft is left");
    }
}

#[test]
fn a_path_that_must_not_be_written_is_refused_before_the_program_runs() {
    let scratch = Scratch::new();
    let source = scratch.write("Main.java", "precious");
    for option in ["--save-profile", "--record"] {
        for path in [&scratch.path("no/folder"), &scratch.path(""), &source] {
            let finished = command("jit-report", &[(option, path)], "Zoo.java -- cat 1");
            assert_eq!(finished.status, Some(2));
            assert!(finished.err.starts_with(&format!("error: cannot write {}", path.display())));
        }
    }
    assert_eq!(fs::read_to_string(source).unwrap(), "precious");
}
