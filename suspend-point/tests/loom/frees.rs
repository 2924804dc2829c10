//! What keeps a thread's node from being freed while it is in use. Loom does not see a free, so these compile
//! the count of references and the directory over a node whose free is a write.

#[path = "../../src/sync/count.rs"]
mod count;
#[allow(dead_code, reason = "no model forks")]
#[path = "../../src/node/directory.rs"]
mod directory;

use std::ptr::NonNull;
use std::sync::Arc;

use count::Count;
use directory::{Directory, Listing};
use loom::sync::atomic::AtomicU32 as CountWord;
use loom::thread::spawn;

use crate::{Data, model};

struct Header {
    listing: Listing,
    memory: Data,
}

struct Remote(NonNull<Header>);

impl Remote {
    unsafe fn from_node(node: NonNull<Header>) -> Self {
        Self(node)
    }

    fn node(&self) -> NonNull<Header> {
        self.0
    }

    fn header(&self) -> &Header {
        // SAFETY: the model keeps its nodes until every thread has ended.
        unsafe { self.0.as_ref() }
    }
}

#[test]
fn every_use_of_a_node_comes_before_the_last_reference_frees_it() {
    fn use_and_release((count, memory): &(Count, Data)) {
        memory.read();
        // SAFETY: each caller has a reference.
        if unsafe { Count::release(count) } {
            memory.write();
        }
    }
    model(3, || {
        let node = Arc::new((Count::one(), Data::default()));
        let others = [node.clone(), node.clone()].map(|node| {
            node.0.retain();
            spawn(move || use_and_release(&node))
        });
        use_and_release(&node);
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(node.1.read(), 1);
    });
}

#[test]
fn no_walker_is_at_a_node_that_was_taken_out_once_the_directory_is_idle() {
    model(3, || {
        let nodes = [(); 2].map(|()| Header { listing: Listing::new(), memory: Data::default() });
        let threads = nodes.each_ref().map(|node| Remote(node.into()));
        let directory = Arc::new(Directory::new());
        // SAFETY: only this thread changes the directory, and the nodes outlive the walker.
        threads.iter().for_each(|thread| unsafe { directory.add(thread) });
        let same = directory.clone();
        let walker = spawn(move || same.for_each(|thread| _ = thread.header().memory.read()));
        // SAFETY: as above.
        unsafe { directory.remove(&threads[0]) };
        if directory.is_idle() {
            nodes[0].memory.write();
        }
        walker.join().unwrap();
    });
}
