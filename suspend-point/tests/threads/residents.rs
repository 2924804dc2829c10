//! Handles that `with_current_or_attach` leaves with an OS thread.

use std::sync::Arc;
use std::thread;

use suspend_point::{Mode, World, current};

use crate::support::*;

#[test]
fn a_resident_goes_with_its_world() {
    let witness = Arc::new(());
    let world = World::new();
    world.with_current_or_attach("pool", |_| witness.clone(), |_| {});
    drop(world.clone());
    assert_eq!(Arc::strong_count(&witness), 2);
    drop(world);
    assert_eq!(Arc::strong_count(&witness), 1);
}

#[test]
fn residents_of_worlds_that_were_dropped_elsewhere_do_not_pile_up() {
    let witness = Arc::new(());
    for _ in 0..20 {
        let world = World::new();
        world.with_current_or_attach("pool", |_| witness.clone(), |_| {});
        thread::spawn(move || drop(world)).join().unwrap();
        assert_eq!(Arc::strong_count(&witness), 2);
    }
}

#[test]
fn a_resident_that_a_caught_panic_left_cooperative_stays_current() {
    watched(|| {
        let world = World::new();
        panics_with("a guest's error", || {
            world.with_current_or_attach(
                "foreign",
                |_| 0,
                |me| {
                    me.set_mode(Mode::Cooperative);
                    panic!("a guest's error");
                },
            );
        });
        assert_eq!(current::blocking(|| world.stop(|all| all.len())), 1);
    });
}
