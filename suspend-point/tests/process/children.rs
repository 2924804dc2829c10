//! A process that can start no thread.

use suspend_point::World;

use crate::alone_with;
use crate::support::Census;

#[test]
fn a_thread_that_cannot_start_is_an_error_and_leaves_nothing() {
    // No stack of this size can be mapped, so the harness must start no thread either.
    let size = (1_u64 << 60).to_string();
    alone_with(&[("RUST_MIN_STACK", &size), ("RUST_TEST_THREADS", "1")], || {
        let (world, census) = (World::new(), Census::default());
        world.run("parent", census.value(), |me| {
            assert!(me.spawn("child", census.value(), |_| ()).is_err());
            assert_eq!((census.alive(), world.threads().len()), (1, 1));
        });
    });
}
