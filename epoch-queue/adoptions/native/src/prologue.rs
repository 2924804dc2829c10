//! Finds the frame pointer of a sleeping thread, from the code that set it.

use std::ffi::c_void;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::ptr;

/// `push rbp; mov rbp, rsp`
const SETS_POINTER: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];

unsafe extern "C" {
    fn _Unwind_FindEnclosingFunction(after: *mut c_void) -> *mut c_void;
}

/// How far the frame pointer is above the stack pointer at `address`, if its function sets one.
///
/// It is wrong for a frame that grows later. The walk then fails to reach the thread's start.
pub fn frame_size(address: u64) -> Option<u64> {
    let after = ptr::without_provenance_mut(address as usize + 1);
    // SAFETY: the call only looks the address up.
    let start = unsafe { _Unwind_FindEnclosingFunction(after) }.addr() as u64;
    let mut code = vec![0; address.checked_sub(start)?.min(256) as usize];
    // The kernel makes the copy, so a library that has been unloaded is only an error.
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut code, start).ok()?;
    let set_at = code.windows(SETS_POINTER.len()).position(|it| it == SETS_POINTER)?;
    let (mut rest, mut size) = (&code[set_at + SETS_POINTER.len()..], 0);
    loop {
        let (len, growth) = match *rest {
            // `push`
            [0x50..=0x57, ..] => (1, 8),
            [0x41, 0x50..=0x57, ..] => (2, 8),
            // `sub rsp`
            [0x48, 0x83, 0xec, by, ..] => (4, by.into()),
            [0x48, 0x81, 0xec, a, b, c, d, ..] => (7, u32::from_le_bytes([a, b, c, d]).into()),
            // A probe of the new page, and moves between registers.
            [0x48, 0xc7, 0x04, 0x24, 0, 0, 0, 0, ..] => (8, 0),
            [0x40..=0x4f, 0x89, 0xc0..=0xff, ..] => (3, 0),
            [0x89, 0xc0..=0xff, ..] => (2, 0),
            _ => return Some(size),
        };
        (rest, size) = (&rest[len..], size + growth);
    }
}
