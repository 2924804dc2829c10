//! Doctored files are read or refused, and never make anything panic or hang.
//!
//! `FUZZ_CASES` sets the number of cases. Each has its own number as its seed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, mpsc};

use runtime_demo::engine::jit::Compiler;
use runtime_demo::engine::{Machine, Options, Tier};
use runtime_demo::frontend::{Source, compile};
use runtime_demo::runtime::{CapturedConsole, Stream};
use runtime_demo::tools::report::{Format, Recording, Report, SavedProfile};
use serde_json::{Value, json};

use crate::support::{PATIENCE, Scratch, guest};
use crate::{command, fixture, list, read_json, visit};

/// The values in a document, by the name of the field that holds each.
fn vocabulary(mut document: Value) -> BTreeMap<String, Vec<Value>> {
    let mut words = BTreeMap::<_, Vec<_>>::new();
    visit(&mut document, &mut |value| {
        for (key, field) in value.as_object().into_iter().flatten() {
            words.entry(key.clone()).or_default().push(field.clone());
        }
    });
    words
}

/// Changes one thing somewhere in `value`, mostly for something plausible.
fn mutate(rng: &mut fastrand::Rng, value: &mut Value, words: &BTreeMap<String, Vec<Value>>) {
    let goes_deeper = rng.u8(..8) > 0;
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let index = rng.usize(..fields.len());
            let (key, field) = fields.iter_mut().nth(index).unwrap();
            let is_leaf = !field.is_object() && !field.is_array();
            match words.get(key).filter(|_| !goes_deeper || is_leaf && rng.bool()) {
                Some(others) => *field = rng.choice(others).unwrap().clone(),
                None => mutate(rng, field, words),
            }
        }
        Value::Array(items) if !items.is_empty() => {
            let (a, b) = (rng.usize(..items.len()), rng.usize(..items.len()));
            match rng.u8(..3) {
                _ if goes_deeper => mutate(rng, &mut items[a], words),
                0 => _ = items.remove(a),
                1 => items.swap(a, b),
                _ => items[a] = items[b].clone(),
            }
        }
        Value::Bool(flag) => *flag = !*flag,
        Value::String(_) => *value = json!(rng.choice(["Int", "Long", "Double", "Ref", ""])),
        _ if goes_deeper => *value = json!(rng.u8(..24)),
        _ => *value = json!(rng.choice([0xff, 15_999, 0xffff, 1 << 31, u32::MAX])),
    }
}

/// Runs the cases, and checks that `case` both accepts and refuses a fair share of them.
fn fuzz(usual: u64, mut case: impl FnMut(&mut fastrand::Rng) -> bool + Send + 'static) {
    let cases = std::env::var("FUZZ_CASES").map_or(usual, |cases| cases.parse().unwrap());
    let (sender, receiver) = mpsc::channel();
    let outcomes = (0..cases).map(move |seed| case(&mut fastrand::Rng::with_seed(seed)));
    std::thread::spawn(move || outcomes.for_each(|outcome| _ = sender.send(outcome)));
    let is_accepted = |seed: &u64| {
        receiver.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("case {seed} panicked or hung"))
    };
    let accepted = (0..cases).filter(is_accepted).count() as u64;
    assert!((cases / 10..cases * 9 / 10).contains(&accepted), "{accepted} of {cases} accepted");
}

/// The document's text, now and then cut short or with a byte changed.
fn bytes(rng: &mut fastrand::Rng, document: &Value) -> Vec<u8> {
    let mut bytes = document.to_string().into_bytes();
    let at = rng.usize(..bytes.len());
    match rng.u8(..16) {
        0 => bytes.truncate(at),
        1 => bytes[at] = rng.u8(..),
        _ => {}
    }
    bytes
}

#[test]
fn a_doctored_recording_is_replayed_or_refused() {
    let scratch = Scratch::new();
    let path = scratch.path("recording.json");
    command("jit-report", &[("--record", &path)], "--tier interpreter Varied.java");
    let original = read_json(&path);
    let words = vocabulary(original.clone());
    let mut compiler = Compiler::new(true).unwrap();
    fuzz(200, move |rng| {
        // One compilation is enough, and most changes go to what it reads.
        let mut recording = original.clone();
        let mut compilation = rng.choice(list(&original["compilations"])).unwrap().clone();
        compilation["osr"] = json!(rng.bool().then(|| rng.u8(..12)));
        let asked = list(&compilation["questions"]).iter().filter_map(|it| it.get("method"));
        let asked: Vec<String> = asked.map(Value::to_string).collect();
        recording["compilations"] = json!([compilation]);
        for _ in 0..rng.u8(1..3) {
            let method = format!("/methods/{}", rng.choice(&asked).unwrap());
            let place = match rng.u8(..10) {
                0..4 => method + "/body/code",
                4..6 => method + "/body",
                6 => method,
                7 => "/compilations".into(),
                _ => rng.choice(["/classes", "/sites", ""]).unwrap().into(),
            };
            recording.pointer_mut(&place).into_iter().for_each(|it| mutate(rng, it, &words));
        }
        Recording::parse(Path::new(""), &bytes(rng, &recording)).is_ok_and(|recording| {
            let report = Report::new(&recording, true).map(|report| report.to_string());
            recording.replay(&mut compiler).is_ok() && report.is_ok()
        })
    });
}

#[test]
fn a_doctored_profile_is_refused_or_leaves_the_program_correct() {
    let original = read_json(&fixture("profile-1.json"));
    let words = vocabulary(original.clone());
    let program = compile(&[Source::read(guest("report/Zoo.java")).unwrap()]).unwrap().program;
    let program = Arc::new(program);
    fuzz(30, move |rng| {
        let mut profile = original.clone();
        mutate(rng, &mut profile["methods"], &words);
        let count = profile.pointer_mut("/methods/Zoo.count(Zoo.Animal)/sites/0");
        if let Some(site) = count.filter(|site| site["classes"].is_object()) {
            let class = rng.choice(["Zoo", "Zoo.Animal", "Zoo.Hen", "Zoo.Animal[]"]).unwrap();
            site["classes"][class] = json!(rng.u32(..));
            mutate(rng, site, &words);
        }
        let Ok(saved) = SavedProfile::parse(Path::new(""), &bytes(rng, &profile)) else {
            return false;
        };
        let (profile, console) = (saved.apply(&program).0, Arc::new(CapturedConsole::default()));
        let mut options =
            Options { tier: Tier::Jit, profile: profile.into(), ..Options::default() };
        options.runtime.console = console.clone();
        let machine = Machine::new(Arc::clone(&program), options).unwrap();
        assert_eq!(machine.run(vec!["cat".into(), "10".into()]).unwrap(), 0);
        assert_eq!(console.text(Stream::Out), "42\n");
        SavedProfile::capture(&machine);
        true
    });
}
