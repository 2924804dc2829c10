//! What a walker sees of a thread.

use alloc::vec::Vec;

use suspend_point::freeze::Frozen;

/// How a thread is still while its sample is taken.
#[derive(Debug)]
#[non_exhaustive]
pub enum Still<'a, S = ()> {
    /// It is suspended, at any instruction.
    Frozen(&'a Frozen<'a>),
    /// It is waiting in the kernel, on Linux, and is left there. Nothing holds it: if it wakes before
    /// the walker returns, the batch is dropped. A thread that a stop has parked is seen in this way.
    Asleep(&'a Asleep),
    /// It is preemptive, and a handshake keeps it so. This is its state in the world, and its native
    /// stack if it is also asleep and the sampler has [bytes](super::Sampler::bytes).
    Blocked(&'a mut S, Option<&'a Asleep>),
}

/// Where a thread waits in the kernel. Its other registers, the frame pointer too, are not known.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Asleep {
    /// The address of the instruction that it will run next.
    pub pc: usize,
    /// The stack pointer.
    pub sp: usize,
    /// A copy of its stack from `sp` up, made while it slept, of at most the sampler's
    /// [bytes](super::Sampler::bytes). It is empty if the thread is on another stack, such as a fiber's.
    pub stack: Vec<u8>,
}
