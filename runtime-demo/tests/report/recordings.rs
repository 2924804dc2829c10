//! `--record`, `--replay` and `--check`.

use runtime_demo::bytecode::{Native, Op};
use runtime_demo::engine::jit::Compiler;
use runtime_demo::tools::report::{Format, Recording};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::{Finished, Scratch};
use crate::{command, fixture, json, list, read_json, site, visit};

fn replay_doctored(line: &str, mut doctor: impl FnMut(&mut Value)) -> Finished {
    let (scratch, mut recording) = (Scratch::new(), read_json(&fixture("recording-1.json")));
    visit(&mut recording, &mut doctor);
    let path = scratch.write("doctored.json", recording.to_string());
    command("jit-report", &[("--replay", &path)], line)
}

/// The id of an entry in the fixture's table of classes or methods.
fn id(table: &str, name: &str) -> Value {
    let recording = read_json(&fixture("recording-1.json"));
    let mut entries = recording[table].as_object().unwrap().iter();
    entries.find(|(_, entry)| entry["name"] == name).unwrap().0.parse().unwrap()
}

#[test]
fn a_replay_decides_as_the_run_did_and_prints_the_same_report() {
    let (scratch, profile) = (Scratch::new(), fixture("profile-1.json"));
    let path = scratch.path("recording.json");
    let files = [("--record", &*path), ("--load-profile", &*profile)];
    for (files, options, program) in [
        (&files[..1], "--check", "Zoo.java -- cat 3000000"),
        (&files[..], "--json", "--tier jit Zoo.java -- hen 9"),
        (&files[..1], "", "--no-opt Host.java --separate Plugin.java"),
    ] {
        let run = command("jit-report", files, &format!("{options} {program}"));
        let replay = command("jit-report", &[("--replay", &path)], options);
        assert!(run.out.contains(".java"), "{run:?}");
        assert_eq!((replay.status, replay.out, &*replay.err), (Some(0), run.out, ""));
    }
}

/// If this fails, old recordings no longer mean what they did. Keep the old behaviour for them, and
/// leave the fixtures alone: docs/jit-report.md says how.
#[test]
fn the_recordings_of_every_version_still_replay_whole_with_the_same_reports() {
    for name in ["recording-1", "reasons-1", "thresholds-1", "recording-2", "recording-3"] {
        let path = fixture(name).with_extension("json");
        let replay = command("jit-report", &[("--replay", &path)], "--check");
        assert_eq!(replay.out, std::fs::read_to_string(path.with_extension("txt")).unwrap());
        let mut compiler = Compiler::new(true).unwrap();
        let replayed = Recording::read(&path).unwrap().replay(&mut compiler).unwrap();
        assert!(replayed.failed == 0 && replayed.code_bytes > 0, "{replayed:?}");
    }
}

#[test]
fn an_emitter_may_ask_what_was_never_recorded() {
    let mut recording = read_json(&fixture("recording-1.json"));
    let compiled =
        Vec::from_iter(list(&recording["compilations"]).iter().map(|it| it["method"].to_string()));
    recording["methods"].as_object_mut().unwrap().retain(|id, _| compiled.contains(id));
    recording["classes"] = json!({});
    for compilation in recording["compilations"].as_array_mut().unwrap() {
        (compilation["questions"], compilation["calls"]) = (json!([]), json!([]));
    }
    let recording: Recording = serde_json::from_str(&recording.to_string()).unwrap();
    let replayed = recording.replay(&mut Compiler::new(true).unwrap()).unwrap();
    assert!(replayed.failed == 0 && replayed.changed > 0, "{replayed:?}");
}

/// Checks that `samples` has each variant of `T`, as it is written now, and no other.
fn assert_are_the_variants<T: Serialize + DeserializeOwned>(samples: &Value) {
    let mut names = Vec::new();
    for sample in list(samples) {
        let read: T = serde_json::from_value(sample.clone()).unwrap_or_else(|error| {
            panic!("old recordings have {sample}, which must go on being read: {error}")
        });
        assert_eq!(json!(read), *sample, "old builds read the second");
        names.push(
            sample.as_str().unwrap_or_else(|| sample.as_object().unwrap().keys().next().unwrap()),
        );
    }
    let error = serde_json::from_value::<T>(json!("?")).err().unwrap().to_string();
    let variants = error.split('`').skip(3).step_by(2);
    let new: Vec<_> = variants.filter(|variant| !names.contains(variant)).collect();
    assert!(
        new.is_empty(),
        "old builds cannot read {new:?}: add samples to fixtures/instructions.json, and raise \
         Recording::VERSION if a release has had this version"
    );
}

#[test]
fn the_instructions_are_those_that_the_format_promises() {
    let samples = read_json(&fixture("instructions.json"));
    assert_are_the_variants::<Op>(&samples["instructions"]);
    assert_are_the_variants::<Native>(&samples["natives"]);
}

#[test]
fn the_check_fails_when_the_runtime_named_the_wrong_target() {
    let (cat, hen) = (id("methods", "Zoo.Cat.legs"), id("methods", "Zoo.Hen.legs"));
    let finished = replay_doctored("--check", |value| {
        if *value == json!({"target": cat}) {
            value["target"] = hen.clone();
        }
    });
    let expected = "Zoo.java:28: disagreement at the call of Zoo.Animal.legs in Zoo.greet
    the JIT calls Zoo.Hen.legs for Zoo.Cat
    the profile has Zoo.Cat, which ran Zoo.Cat.legs\n";
    assert!(finished.status == Some(1) && finished.out.contains(expected), "{finished:?}");
}

#[test]
fn the_check_fails_when_the_profile_has_another_class_than_the_exact_one() {
    let (cat, hen) = (id("classes", "Zoo.Cat"), id("classes", "Zoo.Hen"));
    // At the end of the run, or when the JIT asked.
    for key in ["target", "count"] {
        let finished = replay_doctored("--check --json", |value| {
            if value.get("class") == Some(&cat)
                && value.get(key).is_some()
                && value["count"].as_u64() < Some(2)
            {
                value["class"] = hen.clone();
            }
        });
        assert_eq!(finished.status, Some(1), "{finished:?}");
        let found = &json(&finished)["check"]["disagreements"][0];
        assert_eq!((&found["line"], &found["seen_class"]), (&json!(28), &json!("Zoo.Hen")));
    }
}

#[test]
fn what_a_newer_build_adds_is_read_as_unknown() {
    let finished = replay_doctored("--json", |value| {
        if *value == json!({"reason": 4}) {
            value["reason"] = json!(99);
        } else if value.get("source").is_some() {
            (value["source"], value["new_field"]) = (json!(7), json!(true));
        } else if let Some(Value::Array(questions)) = value.get_mut("questions") {
            questions.push(json!({"question": "new_kind", "answer": []}));
        }
    });
    let report = json(&finished);
    assert_eq!(site(&report, "Zoo.count")["profile_source"], "unknown (7)");
    assert_eq!(
        report["exact"]["reasons"],
        json!([{"code": 99, "text": "unknown (99)", "count": 1}])
    );
}

#[test]
fn a_recording_that_breaks_the_rules_of_bytecode_is_refused() {
    let (main, legs) = (id("methods", "Zoo.main"), id("methods", "Zoo.Cat.legs"));
    for (field, old, new) in
        [("registers", None, json!(1)), ("osr", None, json!(9999)), ("target", Some(legs), main)]
    {
        let finished = replay_doctored("", |value| {
            if value.get(field).is_some_and(|it| old.as_ref().is_none_or(|old| old == it)) {
                value[field] = new.clone();
            }
        });
        assert_eq!(finished.status, Some(2), "{finished:?}");
        assert!(finished.err.contains("doctored.json is damaged"), "{finished:?}");
    }
}

#[test]
fn names_stay_text_in_a_terminal() {
    let finished = replay_doctored("", |value| {
        if value == "Zoo.java" {
            *value = json!("\u{1b}[2J\n");
        }
    });
    assert!(finished.out.starts_with("\\u{1b}[2J\\n:15: "), "{finished:?}");
}

#[test]
fn a_replay_takes_no_program_and_no_option_of_a_run() {
    for line in ["Zoo.java", "--no-opt", "--tier jit"] {
        let finished = command("jit-report", &[("--replay", &fixture("recording-1.json"))], line);
        assert!(finished.status == Some(2) && finished.err.contains("--replay"), "{finished:?}");
    }
}
