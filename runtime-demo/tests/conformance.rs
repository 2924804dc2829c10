//! Every program in `guest/conformance` prints what `java` printed, however it is run.

mod support;

use std::fs;

fn check_all(options: &[&str]) {
    let folder = fs::read_dir(support::guest("conformance")).unwrap();
    let mut programs: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    programs.retain(|path| path.extension().is_some_and(|extension| extension == "java"));
    assert!(programs.len() >= 12, "programs are missing: {programs:?}");
    for program in programs {
        let finished = support::run(options, &program);
        let context = format!("{} with {options:?}\n{}", program.display(), finished.err);
        let expected = fs::read_to_string(program.with_extension("out")).unwrap();
        assert_eq!(finished.out, expected, "{context}");
        assert_eq!(finished.status, Some(0), "{context}");
    }
}

#[test]
fn interpreted_programs_print_what_java_prints() {
    check_all(&["--tier", "interpreter"]);
}

#[test]
fn compiled_programs_print_what_java_prints() {
    check_all(&["--tier", "jit"]);
}

#[test]
fn unoptimized_compiled_programs_print_what_java_prints() {
    check_all(&["--tier", "jit", "--no-opt"]);
}

#[test]
fn tiered_programs_print_what_java_prints() {
    check_all(&[]);
}

#[test]
fn programs_survive_a_collection_at_every_allocation() {
    check_all(&["--gc-stress"]);
}

#[test]
fn compiled_programs_survive_a_collection_at_every_allocation() {
    check_all(&["--gc-stress", "--tier", "jit"]);
}
