//! Drains the queue into a [`Profile`], one epoch at a time.

use std::sync::Arc;

use epoch_queue::Consumer;
use rustc_hash::FxHashMap;

use super::sample::{Frame, Marker};
use super::{Function, Options, Profile};
use crate::bytecode::MethodId;
use crate::runtime::Vm;

pub struct Recorder {
    consumer: Consumer<'static, u32>,
    epoch: u64,
    /// The methods that this epoch has named. Its samples can name no others.
    tagged: FxHashMap<MethodId, usize>,
    counts: Counts,
}

struct Counts {
    vm: Arc<Vm>,
    profile: Profile,
    /// Indexes `profile.functions`.
    functions: FxHashMap<Frame, usize>,
}

impl Recorder {
    pub fn new(vm: Arc<Vm>, consumer: Consumer<'static, u32>, options: Options) -> Self {
        let main_class = vm.method(vm.program.entry).body.class;
        let profile = Profile::empty(vm.classes[main_class].declared.name.clone(), options);
        let counts = Counts { vm, profile, functions: FxHashMap::default() };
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
            let frames = record.iter().rev().map(|&word| Frame::from_word(word));
            stack.clear();
            for frame in frames {
                match frame {
                    Frame::Method(id) if record.is_metadata() => {
                        tagged.insert(id, counts.function(frame));
                        return;
                    }
                    Frame::Method(id) => stack.extend(tagged.get(&id)),
                    Frame::Marker(_) => stack.push(counts.function(frame)),
                }
            }
            let profile = &mut counts.profile;
            if stack.len() < record.len() {
                profile.lost.unknown_method += 1;
            } else {
                let is_truncated = record.last() == Some(&Frame::Marker(Marker::Truncated).word());
                profile.truncated += u64::from(is_truncated);
                profile.add(&stack);
            }
        });
        counts.profile.taken
    }

    /// The sampler has finished.
    pub fn finish(mut self) -> Profile {
        // The first flip may only complete an earlier epoch.
        self.drain();
        self.drain();
        self.counts.profile
    }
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
