//! Drains the queue into a [`Profile`], one epoch at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use epoch_queue::Consumer;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ledger::{Ledger, Owner};
use super::sample::{Frame, Marker};
use super::{Function, Options, Profile, ThreadShare};
use crate::bytecode::MethodId;
use crate::runtime::Vm;
use crate::tools::table::harmless;

type Stacks = FxHashMap<Box<[usize]>, u64>;

pub struct Recorder {
    consumer: Consumer<'static, u32>,
    epoch: u64,
    /// The methods that this epoch has named. Its samples can name no others.
    tagged: FxHashSet<Frame>,
    counts: Counts,
}

struct Counts {
    vm: Arc<Vm>,
    profile: Profile,
    /// Indexes `profile.functions`, by frame and line.
    functions: FxHashMap<(Frame, u32), usize>,
    stacks: FxHashMap<Owner, Stacks>,
    /// Samples that named a method which their epoch lacks.
    unknown: FxHashMap<Owner, u64>,
}

impl Recorder {
    pub fn new(vm: Arc<Vm>, consumer: Consumer<'static, u32>, options: Options) -> Self {
        let main_class = vm.method(vm.program.entry).body.class;
        let profile = Profile::empty(vm.classes[main_class].declared.name.clone(), options);
        let (functions, stacks, unknown) = Default::default();
        let counts = Counts { vm, profile, functions, stacks, unknown };
        Self { consumer, epoch: 0, tagged: FxHashSet::default(), counts }
    }

    /// Flips the epoch, and counts its samples. Returns how many there have been in all.
    pub fn drain(&mut self) -> u64 {
        let (drain, tagged, counts) = (self.consumer.flip(), &mut self.tagged, &mut self.counts);
        // An epoch that was incomplete comes again, without the methods that it has delivered.
        if std::mem::replace(&mut self.epoch, drain.epoch()) != drain.epoch() {
            tagged.clear();
        }
        let mut stack = Vec::new();
        drain.for_each(|record| {
            // Only metadata is shorter.
            let [words @ .., owner, weight] = &*record else {
                tagged.insert(Frame::from_word(record[0]));
                return;
            };
            let (owner, weight) = (Owner(*owner), u64::from(*weight));
            let frames = words.chunks(counts.profile.options.words_in_frame()).rev();
            stack.clear();
            for (frame, line) in frames.map(|it| (Frame::from_word(it[0]), it.get(1))) {
                match frame {
                    Frame::Method(_) if !tagged.contains(&frame) => {
                        *counts.unknown.entry(owner).or_default() += weight;
                        return;
                    }
                    Frame::Marker(Marker::Truncated) => counts.profile.truncated += weight,
                    _ => {}
                }
                stack.push(counts.function(frame, line.copied().unwrap_or(0)));
            }
            counts.profile.taken += weight;
            let stacks = counts.stacks.entry(owner).or_default();
            match stacks.get_mut(&stack[..]) {
                Some(count) => *count += weight,
                None => _ = stacks.insert(stack[..].into(), weight),
            }
        });
        counts.profile.taken
    }

    /// The sampler has finished, and all that it pushed has been drained.
    pub fn finish(self, mut ledger: Ledger) -> Profile {
        let Counts { mut profile, mut stacks, unknown, functions, .. } = self.counts;
        for (name, number) in ledger.monitors.drain() {
            if let Some(&function) = functions.get(&(Frame::Monitor(number), 0)) {
                profile.functions[function].name = name;
                profile.monitors.insert(function);
            }
        }
        for (owner, count) in unknown {
            ledger.charge(owner, count, |lost| &mut lost.unknown_method);
        }
        profile.lost = ledger.lost;
        if !profile.options.by_thread {
            return Profile { stacks: stacks.remove(&Owner::ANY).unwrap_or_default(), ..profile };
        }
        // Threads with one name count as one.
        let mut threads = BTreeMap::<String, (Vec<Stacks>, u64)>::new();
        for (owner, stacks) in stacks {
            threads.entry(printable(&ledger.name(owner))).or_default().0.push(stacks);
        }
        for (owner, lost) in ledger.losers() {
            threads.entry(printable(&ledger.name(owner))).or_default().1 += lost;
        }
        for (name, (stacks, lost)) in threads {
            let (root, mut taken) = (profile.functions.len(), 0);
            for (stack, count) in stacks.into_iter().flatten() {
                *profile.stacks.entry([&[root], &*stack].concat().into()).or_default() += count;
                taken += count;
            }
            profile.functions.push(Function {
                name: format!("[thread {name}]"),
                source: None,
                line: 0,
            });
            profile.threads.push(ThreadShare { name, taken, lost });
        }
        profile
    }
}

/// A guest's text, fit for a terminal, for XML, and for a folded stack, where `;` ends a frame.
fn printable(name: &str) -> String {
    harmless(name).replace(';', ",").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

impl Counts {
    fn function(&mut self, frame: Frame, line: u32) -> usize {
        *self.functions.entry((frame, line)).or_insert_with(|| {
            self.profile.functions.push(match frame {
                Frame::Method(id) => describe(&self.vm, id, line),
                Frame::Monitor(_) => Function { name: String::new(), source: None, line: 0 },
                Frame::Marker(marker) => {
                    Function { name: marker.name().into(), source: None, line: 0 }
                }
            });
            self.profile.functions.len() - 1
        })
    }
}

/// Only an overloaded method has its parameters in its name.
fn describe(vm: &Vm, id: MethodId, line: u32) -> Function {
    let method = vm.method(id);
    let (body, mut name) = (&method.body, vm.method_name(method));
    let namesakes = vm.program.methods.iter().filter(|it| it.class == body.class);
    if namesakes.filter(|it| it.name == body.name).count() > 1 {
        let parameters = body.parameters.iter().skip(usize::from(!body.is_static));
        let types = parameters.map(|&parameter| vm.type_name(parameter));
        name = format!("{name}({})", types.collect::<Vec<_>>().join(","));
    }
    if line != 0 {
        name = format!("{name}:{line}");
    }
    let first = body.lines.iter().copied().filter(|&line| line != 0).min().unwrap_or(0);
    Function { name, source: Some((vm.source_of(method).name.clone(), first)), line }
}
