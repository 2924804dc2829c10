//! Room for the handler on a thread's alternate signal stack.
//!
//! A signal that interrupts a handler is delivered on the same alternate stack, whatever its own
//! flags. Rust gives each thread one of about 8 KiB, which two signal frames overflow.

use std::ffi::c_void;
use std::{io, mem, ptr};

use super::check;

/// For one more signal frame, which can be 11 KiB, our handler, and one that it passes a signal to.
const ROOM: usize = 64 << 10;

/// The stacks that one thread has been given, oldest first. Whoever replaced one may put it back,
/// so they all stay until that thread drops this.
#[derive(Default)]
pub struct AlternateStacks(Vec<Stack>);

struct Stack {
    /// A guard page, and then the stack.
    mapping: *mut c_void,
    len: usize,
    start: *mut c_void,
    replaced: libc::stack_t,
}

impl AlternateStacks {
    /// Replaces the calling thread's alternate stack with a larger one, unless it has none, or is
    /// running on it.
    pub fn make_room(&mut self) -> io::Result<()> {
        let Some(replaced) = current() else { return Ok(()) };
        if self.0.iter().any(|stack| stack.start == replaced.ss_sp) {
            return Ok(());
        }
        // SAFETY: the mapping is new, and is the stack's until that is dropped.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let size = (replaced.ss_size + ROOM).next_multiple_of(page);
            let (len, flags) = (page + size, libc::MAP_PRIVATE | libc::MAP_ANON);
            let mapping = libc::mmap(ptr::null_mut(), len, libc::PROT_NONE, flags, -1, 0);
            if mapping == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let stack = Stack { mapping, len, start: mapping.byte_add(page), replaced };
            check(libc::mprotect(stack.start, size, libc::PROT_READ | libc::PROT_WRITE))?;
            let larger = libc::stack_t { ss_sp: stack.start, ss_size: size, ..replaced };
            check(libc::sigaltstack(&larger, ptr::null_mut()))?;
            self.0.push(stack);
        }
        Ok(())
    }
}

impl Drop for AlternateStacks {
    fn drop(&mut self) {
        while self.0.pop().is_some() {}
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the owner of the old stack turns off ours when it frees its own. Once ours is not
        // the thread's, nothing uses the mapping.
        unsafe {
            if current().is_some_and(|current| current.ss_sp == self.start) {
                libc::sigaltstack(&self.replaced, ptr::null_mut());
            }
            libc::munmap(self.mapping, self.len);
        }
    }
}

/// The calling thread's alternate stack, if it has one that can be replaced.
fn current() -> Option<libc::stack_t> {
    // SAFETY: all zeros is a valid `stack_t`, and the pointers are to a local or null.
    let stack = unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        check(libc::sigaltstack(ptr::null(), &mut stack)).ok().map(|()| stack)
    };
    stack.filter(|stack| stack.ss_flags & (libc::SS_DISABLE | libc::SS_ONSTACK) == 0)
}
