//! Drains the queue into a [`Profile`], one epoch at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use epoch_queue::Consumer;
use rustc_hash::FxHashMap;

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
    tagged: FxHashMap<Frame, usize>,
    counts: Counts,
}

struct Counts {
    vm: Arc<Vm>,
    profile: Profile,
    /// Indexes `profile.functions`.
    functions: FxHashMap<Frame, usize>,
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
        Self { consumer, epoch: 0, tagged: FxHashMap::default(), counts }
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
                let frame = Frame::from_word(record[0]);
                tagged.insert(frame, counts.function(frame));
                return;
            };
            stack.clear();
            for frame in words.iter().rev().map(|&word| Frame::from_word(word)) {
                match frame {
                    Frame::Method(_) => stack.extend(tagged.get(&frame)),
                    Frame::Marker(_) => stack.push(counts.function(frame)),
                }
            }
            let (profile, owner, weight) = (&mut counts.profile, Owner(*owner), u64::from(*weight));
            if stack.len() < words.len() {
                *counts.unknown.entry(owner).or_default() += weight;
                return;
            }
            if words.last() == Some(&Frame::Marker(Marker::Truncated).word()) {
                profile.truncated += weight;
            }
            profile.taken += weight;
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
        let Counts { mut profile, mut stacks, unknown, .. } = self.counts;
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
            profile.functions.push(Function { name: format!("[thread {name}]"), source: None });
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
    fn function(&mut self, frame: Frame) -> usize {
        *self.functions.entry(frame).or_insert_with(|| {
            self.profile.functions.push(match frame {
                Frame::Method(id) => describe(&self.vm, id),
                Frame::Marker(marker) => Function { name: marker.name().into(), source: None },
            });
            self.profile.functions.len() - 1
        })
    }
}

/// Only an overloaded method has its parameters in its name.
fn describe(vm: &Vm, id: MethodId) -> Function {
    let method = vm.method(id);
    let (body, mut name) = (&method.body, vm.method_name(method));
    let namesakes = vm.program.methods.iter().filter(|it| it.class == body.class);
    if namesakes.filter(|it| it.name == body.name).count() > 1 {
        let parameters = body.parameters.iter().skip(usize::from(!body.is_static));
        let types = parameters.map(|&parameter| vm.type_name(parameter));
        name = format!("{name}({})", types.collect::<Vec<_>>().join(","));
    }
    let line = body.lines.iter().copied().filter(|&line| line != 0).min().unwrap_or(0);
    Function { name, source: Some((vm.source_of(method).name.clone(), line)) }
}
