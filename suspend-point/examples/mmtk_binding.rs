//! A collector driven the way MMTk drives a binding.
//!
//! The collector knows a mutator only as an opaque pointer, and calls back into the runtime. One of
//! its threads stops the world, several scan the mutators, and another resumes them. A mutator that
//! runs out of memory asks for a collection and waits, before any collection has begun.

use std::ffi::c_void;
use std::sync::RwLock;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{ptr, thread};

use suspend_point::{Error, Mode, StopToken, Thread, ThreadId, World};

/// How many objects a mutator may allocate between collections.
const NURSERY: u32 = 1000;

#[derive(Default)]
struct Mutator {
    young: u32,
    promoted: u32,
}

/// What the collector is given for a mutator thread.
#[derive(Clone, Copy)]
struct OpaquePointer(*const c_void);

/// The runtime's side: the callbacks that a binding implements.
#[derive(Default)]
struct Binding {
    world: World<Mutator>,
    stop: RwLock<Option<StopToken<Mutator>>>,
}

impl Binding {
    fn stop_all_mutators(&self) -> Vec<ThreadId> {
        let mut token = self.world.stop_owned();
        token.mark_collection();
        let mutators = token.iter().map(|(thread, _)| thread.id()).collect();
        *self.stop.write().unwrap() = Some(token);
        mutators
    }

    /// # Safety
    ///
    /// No other thread may be scanning the same mutator.
    unsafe fn scan_mutator(&self, id: ThreadId) {
        let stop = self.stop.read().unwrap();
        let state = stop.as_ref().and_then(|token| token.get(id)).expect("it is stopped");
        // SAFETY: the read lock keeps the token alive, and this state is the caller's alone.
        let mutator = unsafe { &mut *state };
        mutator.promoted += std::mem::take(&mut mutator.young);
    }

    fn resume_mutators(&self) {
        *self.stop.write().unwrap() = None;
    }

    /// # Safety
    ///
    /// `tls` must point to the calling thread's handle.
    unsafe fn block_for_gc(&self, tls: OpaquePointer, requests: &Sender<()>) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        let thread = unsafe { &*tls.0.cast::<Thread<Mutator>>() };
        // The ticket comes first, so the collection counts even if it ends before the wait begins.
        let ticket = self.world.ticket();
        requests.send(()).expect("the collector outlives the mutators");
        thread.wait_for_collection(ticket)
    }
}

/// The collector's side. Returns how many collections it ran.
fn collector(binding: &Binding, requests: Receiver<()>) -> usize {
    let mut collections = 0;
    while requests.recv().is_ok() {
        // One collection answers every request made so far.
        requests.try_iter().for_each(drop);
        let mutators = binding.stop_all_mutators();
        thread::scope(|workers| {
            for id in mutators {
                // SAFETY: each mutator goes to one worker.
                workers.spawn(move || unsafe { binding.scan_mutator(id) });
            }
        });
        thread::scope(|workers| _ = workers.spawn(|| binding.resume_mutators()));
        collections += 1;
    }
    binding.world.close();
    collections
}

fn mutator(binding: &Binding, requests: Sender<()>, objects: u32) -> Result<Mutator, Error> {
    let thread = binding.world.attach("mutator", Mutator::default());
    let tls = OpaquePointer(ptr::from_ref(&thread).cast());
    thread.set_mode(Mode::Cooperative);
    for _ in 0..objects {
        thread.poll();
        while thread.with_state(|mutator| mutator.young == NURSERY) {
            // SAFETY: `tls` was made from this thread's handle.
            unsafe { binding.block_for_gc(tls, &requests) }?;
        }
        thread.with_state(|mutator| mutator.young += 1);
    }
    Ok(thread.detach())
}

fn main() -> Result<(), Error> {
    let binding = &Binding::default();
    let (request, requests) = mpsc::channel();
    thread::scope(|scope| {
        let collector = scope.spawn(|| collector(binding, requests));
        let mutators = [request.clone(), request.clone(), request]
            .map(|request| scope.spawn(|| mutator(binding, request, 20_000)));
        for mutator in mutators {
            let Mutator { young, promoted } = mutator.join().unwrap()?;
            assert_eq!(young + promoted, 20_000);
            println!("a mutator ends with {promoted} promoted objects and {young} young");
        }
        println!("{} collections", collector.join().unwrap());
        Ok(())
    })
}

#[test]
fn every_object_is_accounted_for() -> Result<(), Error> {
    main()
}
