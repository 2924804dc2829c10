//! What a world says about its pauses.

use std::sync::mpsc;
use std::thread;

use suspend_point::World;

use crate::support::*;

#[test]
fn a_hook_names_the_late_threads_while_the_stop_goes_on_waiting() {
    watched(|| {
        let (complain, complaints) = mpsc::channel();
        let hook = move |late: suspend_point::Late<'_>| {
            let heading = (late.label(), late.waited());
            complain.send((heading, Vec::from_iter(late.map(|it| it.id())))).unwrap();
        };
        let world = World::builder().on_late(SHORT, hook).time_pauses().build();
        let (idle, slow) = (world.attach("idle", 0), running(&world, "slow"));
        let (idle_id, slow_id) = (idle.id(), slow.id());
        let (report, arrivals) = thread::scope(|scope| {
            let collector = scope.spawn(|| {
                let request = world.request().label("allocation");
                request.stop(|all| (all.report(), [idle_id, slow_id].map(|id| all.arrival(id))))
            });
            let ((label, waited), late) = complaints.recv().unwrap();
            assert_eq!((label, late), (Some("allocation"), vec![slow_id]));
            assert!(waited >= SHORT);
            slow.poll();
            collector.join().unwrap().unwrap()
        });
        assert!(complaints.try_recv().is_err());
        assert!(arrivals[0].is_none() && arrivals[1] >= Some(SHORT));
        assert_eq!(report.slowest, Some(slow_id));

        assert_eq!(stragglers(world.request().timeout(SHORT / 5).stop(|_| {})), ["slow"]);
        let totals = world.pause_totals();
        assert_eq!((totals.stops, totals.longest_report.label), (1, Some("allocation")));
        assert!(totals.longest == totals.paused && totals.paused >= totals.time_to_safepoint);
        assert_eq!(totals.time_to_safepoint, report.time_to_safepoint);
    });
}

#[test]
fn a_world_that_does_not_time_its_pauses_keeps_nothing() {
    watched(|| {
        let world = World::new();
        let worker = Worker::start(&world, "worker");
        assert_eq!(world.stop(|all| all.arrival(worker.remote.id())), None);
        assert_eq!(world.pause_totals().stops, 0);
        worker.finish();
    });
}
