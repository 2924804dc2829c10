//! The asymmetric pair for loom. Each side updates a word that means nothing, so one of them happens
//! before the other, and a light fence orders nothing against a requester that skips the heavy one.

use std::io;
use std::sync::atomic::Ordering::AcqRel;

use loom::sync::atomic::AtomicU32;

#[derive(Default)]
pub(crate) struct Light(AtomicU32);

impl Light {
    pub(crate) fn fence(&self) {
        self.0.fetch_add(1, AcqRel);
    }
}

pub(crate) fn prepare() -> bool {
    true
}

pub(super) fn fence_every_thread<'a>(threads: impl Iterator<Item = &'a Light>) -> io::Result<()> {
    threads.for_each(Light::fence);
    Ok(())
}
