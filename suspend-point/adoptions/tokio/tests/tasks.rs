//! The interpreter on tokio's workers.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use async_interpreter::{Heap, Op, OutOfMemory, task};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Barrier;

/// Reached only by a hang.
const LONG: Duration = Duration::from_secs(120);

/// Never dropped, since that would wait for a worker that hangs.
fn workers(count: usize) -> &'static Runtime {
    Box::leak(Box::new(Builder::new_multi_thread().worker_threads(count).build().unwrap()))
}

fn wait<R: Send + 'static>(
    runtime: &Runtime,
    future: impl Future<Output = R> + Send + 'static,
) -> R {
    let (send, receive) = mpsc::channel();
    runtime.spawn(async move { send.send(future.await).ok() });
    receive.recv_timeout(LONG).expect("the workers hung")
}

#[test]
fn ten_thousand_tasks_keep_their_lists_on_two_workers_while_the_heap_moves() {
    const TASKS: u32 = 10_000;
    const LENGTH: u32 = 8;
    const ROUNDS: usize = 10;
    let (runtime, heap) = (workers(2), Arc::new(Heap::new((TASKS * (LENGTH + 1)) as usize)));
    // At each meeting every task is alive and suspended, with a whole list.
    let round = |round: usize| {
        let repeat = Op::Repeat { start: 5 * round, times: LENGTH };
        [Op::Cons, Op::Yield, repeat, Op::Meet(Barrier::new(TASKS as usize)), Op::Sum]
    };
    let program: Arc<[Op]> = (0..ROUNDS).flat_map(round).collect();
    let spawn = |number| runtime.spawn(task(heap.clone(), program.clone(), number));
    for (number, task) in (0..).zip(Vec::from_iter((0..TASKS).map(spawn))) {
        let list: u64 = (number..number + u64::from(LENGTH)).sum();
        assert_eq!(wait(runtime, task).unwrap(), Ok(ROUNDS as u64 * list));
    }
    assert!(heap.world.pause_totals().stops >= ROUNDS as u64 - 2);
    assert!(heap.world.threads().is_empty());
}

#[test]
fn tasks_that_a_debugger_pauses_leave_the_workers_free() {
    let (runtime, heap) = (workers(2), Arc::new(Heap::new(16)));
    let endless: Arc<[Op]> =
        Arc::new([Op::Cons, Op::Sum, Op::Repeat { start: 0, times: u32::MAX }]);
    // Both workers are taken for good, but for the checkpoints.
    let guests = [0, 1].map(|_| runtime.spawn(task(heap.clone(), endless.clone(), 0)));
    while heap.world.pause_totals().stops == 0 {
        std::thread::yield_now();
    }
    let paused = heap.world.suspend_for_debugger(LONG).unwrap();
    assert_eq!(wait(runtime, async { 7 }), 7);
    guests.iter().for_each(|guest| guest.abort());
    assert!(guests.into_iter().all(|guest| wait(runtime, guest).unwrap_err().is_cancelled()));
    drop(paused);
}

#[test]
fn a_task_can_be_cancelled_during_a_stop_on_one_worker() {
    let (runtime, heap) = (workers(1), Arc::new(Heap::new(16)));
    let guest =
        runtime.spawn(task(heap.clone(), Arc::new([Op::Cons, Op::Meet(Barrier::new(2))]), 0));
    wait(runtime, async {});
    let mut stop = heap.world.stop_owned();
    guest.abort();
    assert!(wait(runtime, guest).unwrap_err().is_cancelled());
    assert_eq!(stop.stopped().len(), 1);
    drop(stop);
    assert!(heap.world.threads().is_empty());
}

#[test]
fn a_list_that_outgrows_the_heap_is_an_error() {
    let program = Arc::new([Op::Cons, Op::Repeat { start: 0, times: 17 }]);
    assert_eq!(wait(workers(1), task(Arc::new(Heap::new(16)), program, 0)), Err(OutOfMemory));
}
