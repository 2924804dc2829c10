//! Every operation of `suspend-point`'s loom models, mixed.

use std::sync::{Arc, Mutex};

use suspend_point::Mode;

use crate::operations::ALL;
use crate::{Runtime, STEPS, THREADS, below, explore, spawn_all};

#[test]
fn every_operation_keeps_its_promise_in_a_crowd() {
    explore(|| {
        let rt = Runtime::with_room_for(THREADS * (STEPS + 1));
        let handles = Vec::from_iter((0..THREADS).map(|_| Some(rt.attach())));
        // No switch comes while these are locked, so they order nothing.
        let ids = Vec::from_iter(handles.iter().flatten().map(|it| it.id()));
        let (ids, handles) = (Arc::new(Mutex::new(ids)), Arc::new(Mutex::new(handles)));
        let threads = spawn_all(move |number| {
            let mut slot = handles.lock().unwrap()[number].take();
            for _ in 0..STEPS {
                let (_, mode, operation) = ALL[below(ALL.len())];
                let me = slot.get_or_insert_with(|| rt.attach());
                ids.lock().unwrap()[number] = me.id();
                me.set_mode(mode);
                // Holds are shared, and the operations write what they hold: so one holder each.
                let target = ids.lock().unwrap()[(number + 1) % THREADS];
                operation(&rt, &mut slot, target);
                slot.as_ref().inspect(|me| _ = me.set_mode(Mode::Preemptive));
            }
            slot.inspect(|me| rt.mutate(&me.cooperative()));
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
