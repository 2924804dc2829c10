//! A grace period, racing each way in which a reader can pass a safepoint or stay out of the way.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Waker};

use suspend_point::{Mode, RcuCell, Thread, World, current};

use crate::{Data, model};

/// Its maker and its dropper write what its readers read. That outlives it, so a fault is a race.
struct Version(Arc<Data>, Arc<AtomicUsize>);

impl Drop for Version {
    fn drop(&mut self) {
        self.0.write();
        self.1.fetch_sub(1, Relaxed);
    }
}

struct Table {
    world: World<()>,
    cell: RcuCell<Version>,
    data: [Arc<Data>; 6],
    made: AtomicUsize,
    alive: Arc<AtomicUsize>,
}

impl Table {
    fn new(world: World<()>) -> Arc<Self> {
        let (data, alive) = (<[Arc<Data>; 6]>::default(), Arc::new(AtomicUsize::new(1)));
        let cell = RcuCell::new(&world, Version(data[0].clone(), alive.clone()));
        Arc::new(Self { world, cell, data, made: 1.into(), alive })
    }

    fn version(&self) -> Version {
        let data = &self.data[self.made.fetch_add(1, Relaxed)];
        data.write();
        self.alive.fetch_add(1, Relaxed);
        Version(data.clone(), self.alive.clone())
    }

    fn attach(&self, mode: Mode) -> Thread<()> {
        let thread = self.world.attach("", ());
        thread.set_mode(mode);
        thread
    }

    fn read(&self, me: &Thread<()>) {
        me.run(|me| self.cell.load(me.proof()).0.read());
    }

    fn write(&self, me: &Thread<()>) {
        me.run(|me| self.cell.store(me, self.version()));
    }

    /// Runs `f` on a new thread. The handle comes back attached, so that no detach can do the work.
    fn spawn<R: 'static>(
        self: &Arc<Self>,
        me: Thread<()>,
        f: impl FnOnce(&Self, Thread<()>) -> R + Send + 'static,
    ) -> loom::thread::JoinHandle<R> {
        let table = self.clone();
        loom::thread::spawn(move || f(&table, me))
    }

    fn expect_no_garbage(&self) {
        assert_eq!(self.alive.load(Relaxed), 1, "garbage lingers");
    }

    /// For a model in which the timer may have the last of it.
    fn await_no_garbage(&self) {
        while self.alive.load(Relaxed) > 1 {
            loom::thread::yield_now();
        }
    }
}

type Reader = fn(&Table, &Thread<()>);

const POLLING: Reader = |table, me| {
    table.read(me);
    me.poll();
    table.read(me);
    me.set_mode(Mode::Preemptive);
};

const BLOCKING: Reader = |table, me| {
    table.read(me);
    table.read(me);
};

/// One store, against a reader that starts in `mode` and ends preemptive.
fn race(world: fn() -> World<()>, mode: Mode, prepare: Reader, reader: Reader) {
    model(3, move || {
        let table = Table::new(world());
        let (me, other) = (table.attach(Mode::Preemptive), table.attach(Mode::Preemptive));
        prepare(&table, &other);
        other.set_mode(mode);
        let other = table.spawn(other, move |table, me| (reader(table, &me), me));
        table.write(&me);
        let _other = other.join().unwrap();
        table.expect_no_garbage();
    });
}

#[test]
fn a_period_races_polls() {
    race(World::new, Mode::Cooperative, |_, _| (), POLLING);
}

#[test]
fn a_period_races_changes_of_mode() {
    race(World::new, Mode::Preemptive, |_, _| (), BLOCKING);
}

#[test]
fn a_period_races_a_light_thread() {
    let world = || World::builder().fenceless_after(Some(2)).build();
    let go_light: Reader = |_, me| (0..3).for_each(|_| me.pulse());
    race(world, Mode::Preemptive, go_light, BLOCKING);
    race(world, Mode::Cooperative, go_light, POLLING);
    race(world, Mode::Preemptive, |_, me| (0..2).for_each(|_| me.pulse()), BLOCKING);
}

#[test]
fn a_period_races_an_idle_and_dormant_thread() {
    let fall_asleep: Reader = |table, _| {
        let _third = table.attach(Mode::Preemptive);
        (0..2).for_each(|_| table.world.stop(|_| ()));
        _ = table.world.begin_grace_period();
    };
    race(World::new, Mode::Preemptive, fall_asleep, BLOCKING);
}

#[test]
fn a_writer_that_was_the_only_reader_races_a_second() {
    model(3, || {
        let table = Table::new(World::new());
        let (me, other) = (table.attach(Mode::Cooperative), table.attach(Mode::Preemptive));
        table.write(&me);
        let other = table.spawn(other, |table, me| (BLOCKING(table, &me), me));
        table.write(&me);
        me.set_mode(Mode::Preemptive);
        let _other = other.join().unwrap();
        table.expect_no_garbage();
    });
}

#[test]
fn a_period_races_a_stop_by_the_reader() {
    race(
        World::new,
        Mode::Preemptive,
        |_, _| (),
        |table, me| {
            me.request().stop(|all| table.cell.get_mut(all).0.write()).unwrap();
            table.read(me);
        },
    );
}

#[test]
fn a_period_races_a_detach_and_an_attach() {
    model(3, || {
        let table = Table::new(World::new());
        let me = table.attach(Mode::Preemptive);
        let other = table.spawn(table.attach(Mode::Cooperative), |table, me| {
            table.read(&me);
            drop(me);
            table.read(&table.attach(Mode::Cooperative));
        });
        table.write(&me);
        other.join().unwrap();
        table.expect_no_garbage();
    });
}

#[test]
fn a_period_races_a_task() {
    model(3, || {
        let table = Table::new(World::new());
        let me = table.attach(Mode::Preemptive);
        let other = table.spawn(table.attach(Mode::Preemptive), |table, me| {
            let read = || table.world.with_mutator(|me| table.cell.load(me.proof()).0.read());
            let task = pin!(me.drive(async { (read(), current::checkpoint().await, read()) }));
            assert!(task.poll(&mut Context::from_waker(Waker::noop())).is_ready());
        });
        table.write(&me);
        other.join().unwrap();
        table.expect_no_garbage();
    });
}

#[test]
fn a_period_races_a_thread_that_parks_and_is_freed() {
    model(2, || {
        let table = Table::new(World::new());
        let (me, reader) = (table.attach(Mode::Preemptive), table.attach(Mode::Cooperative));
        let remote = reader.remote().clone();
        let reader = table.spawn(reader, |table, me| (POLLING(table, &me), me));
        let world = table.world.clone();
        let visitor =
            loom::thread::spawn(move || world.request().handshake(&remote, |()| ()).unwrap());
        table.write(&me);
        let _others = (reader.join().unwrap(), visitor.join().unwrap());
        table.expect_no_garbage();
    });
}

#[test]
fn a_held_thread_delays_no_period() {
    model(3, || {
        let table = Table::new(World::new());
        let (me, reader) = (table.attach(Mode::Preemptive), table.attach(Mode::Cooperative));
        let hold = reader.request().handing_over().hold(reader.id()).unwrap();
        let reader = table.spawn(reader, |table, me| (POLLING(table, &me), me));
        let period = table.world.begin_grace_period();
        while !table.world.has_grace_period_ended(period) {
            loom::thread::yield_now();
        }
        table.write(&me);
        drop(hold);
        let _reader = reader.join().unwrap();
        table.await_no_garbage();
    });
}

fn two_writers(write: Reader) {
    model(2, move || {
        let table = Table::new(World::new());
        let [me, other] = [(); 2].map(|()| table.attach(Mode::Preemptive));
        let other = table.spawn(other, move |it, me| (write(it, &me), me));
        write(&table, &me);
        let _other = other.join().unwrap();
        table.await_no_garbage();
    });
}

#[test]
fn two_stores_each_drop_a_whole_value() {
    two_writers(Table::write);
}

#[test]
fn two_updates_lose_nothing() {
    two_writers(|table, me| {
        me.run(|me| _ = table.cell.update(me.proof(), |old| (old.0.read(), table.version()).1));
    });
}

/// In a model, a second store starts the timer, and a third is batched if that has not ticked yet.
#[test]
fn the_timer_leaves_nothing_in_a_bag() {
    for rests_blocked in [false, true] {
        model(2, move || {
            let table = Table::new(World::new());
            let [me, reader] = [(); 2].map(|()| table.attach(Mode::Cooperative));
            for _ in 0..3 {
                table.write(&me);
                reader.poll();
            }
            drop(reader);
            if rests_blocked {
                me.set_mode(Mode::Preemptive);
            }
            while table.alive.load(Relaxed) > 1 {
                me.poll();
                loom::thread::yield_now();
            }
        });
    }
}

/// In a model, three batches are too many.
#[test]
fn a_writer_that_waits_for_its_garbage_is_woken() {
    model(2, || {
        let table = Table::new(World::new());
        let (me, reader) = (table.attach(Mode::Cooperative), table.attach(Mode::Cooperative));
        (0..2).for_each(|_| table.world.defer(|| ()));
        let reader = table.spawn(reader, |table, me| (POLLING(table, &me), me));
        table.write(&me);
        me.set_mode(Mode::Preemptive);
        let _reader = reader.join().unwrap();
        table.expect_no_garbage();
    });
}
