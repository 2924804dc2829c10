//! Finds out where a thread is while it keeps a stop waiting.
//!
//! The safepoint at which it arrives would mislead: after long work in the runtime, that is at some
//! later loop or call. So the thread is frozen for a moment, in the middle of the work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use suspend_point::freeze::Group;
use suspend_point::{Late, ThreadId};

use super::place::Place;
use crate::bytecode::Op;
use crate::runtime::threads::{Context, Top};
use crate::runtime::{Stack, Vm};

/// How long a thread has to freeze. One that cannot has no processor, so it cannot arrive either.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct Sighting {
    context: Arc<Context>,
    pub when: Instant,
    /// The line for which the runtime was working, if it was.
    pub place: Option<Place>,
}

impl Sighting {
    pub fn thread(&self) -> ThreadId {
        self.context.remote().id()
    }
}

/// One sighting of each of `threads`.
pub fn take(vm: &Vm, threads: Late) -> Vec<Sighting> {
    let sight = |context| Sighting { when: Instant::now(), context, place: None };
    let mut sightings: Vec<Sighting> = threads.filter_map(Context::of).map(sight).collect();

    // Compiled code polls often, so a thread that is in some arrives close to where it is.
    let is_in_host = |it: &Sighting| matches!(it.context.slots.top(), Top::Host(_));
    let (mut group, mut members): (Group, Vec<&mut Sighting>) = (sightings.iter_mut())
        .filter(|it| is_in_host(it))
        .filter_map(|it| Some((it.context.freeze_target()?.0.clone(), it)))
        .unzip();
    // SAFETY: the visit only reads frames, of a thread that is frozen. Only a stop frees the code of
    // a frame, and none can while this request waits for the thread.
    unsafe {
        group.freeze_each(PATIENCE, |index, frozen| {
            let sighting = &mut members[index];
            if frozen.is_ok() && is_in_host(sighting) {
                sighting.place = place_of_work(sighting.context.stack(vm));
            }
        });
    }
    sightings
}

fn place_of_work(stack: Stack) -> Option<Place> {
    let top = stack.top()?;
    // The position of a frame that the interpreter has only just begun may be any number.
    let op = top.method.body.code.get(top.pc as usize)?;
    matches!(op, Op::NewArray { .. } | Op::Native { .. }).then(|| Place::of(stack))?
}
