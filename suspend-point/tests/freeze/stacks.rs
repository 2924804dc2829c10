//! The registers and the stack of a frozen thread.

use std::arch::asm;
use std::hint::black_box;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::SeqCst;

use crate::support::*;

const WORD: usize = size_of::<usize>();

/// Each register that assembly may name holds this plus its DWARF number.
const MARK: usize = 0x5a5a_0000;

#[cfg(target_arch = "x86_64")]
const MARKED: [usize; 12] = [0, 1, 2, 3, 8, 9, 10, 11, 12, 13, 14, 15];

#[cfg(target_arch = "x86_64")]
fn spin_with_marked_registers(shared: &Shared) {
    // SAFETY: the code writes only `laps`, reads only `done`, and restores `rbx`.
    unsafe {
        asm!(
            "push rbx", "mov ebx, {rbx}",
            "2:", "mov byte ptr [rsi], 1", "cmp byte ptr [rdi], 0", "je 2b",
            "pop rbx",
            rbx = const MARK + 3,
            in("rsi") shared.laps.as_ptr(), in("rdi") shared.done.as_ptr(),
            in("rax") MARK, in("rdx") MARK + 1, in("rcx") MARK + 2, in("r8") MARK + 8,
            in("r9") MARK + 9, in("r10") MARK + 10, in("r11") MARK + 11, in("r12") MARK + 12,
            in("r13") MARK + 13, in("r14") MARK + 14, in("r15") MARK + 15,
        );
    }
}

#[cfg(target_arch = "aarch64")]
const MARKED: [usize; 6] = [0, 1, 17, 20, 28, 30];

#[cfg(target_arch = "aarch64")]
fn spin_with_marked_registers(shared: &Shared) {
    // SAFETY: the code writes only `laps`, and reads only `done`.
    unsafe {
        asm!(
            "2:", "str x0, [x4]", "ldrb w6, [x5]", "cbz w6, 2b",
            in("x4") shared.laps.as_ptr(), in("x5") shared.done.as_ptr(), out("x6") _,
            in("x0") MARK, in("x1") MARK + 1, in("x17") MARK + 17, in("x20") MARK + 20,
            in("x28") MARK + 28, in("x30") MARK + 30,
        );
    }
}

#[test]
fn every_general_register_is_given_by_its_dwarf_number() {
    alone(|| {
        let subject = Subject::start(spin_with_marked_registers);
        let mut registers = Vec::<usize>::with_capacity(32);
        // SAFETY: until the thaw we only copy, into room that we have.
        let frozen = unsafe { subject.target.freeze(LONG) }.unwrap();
        registers.extend(frozen.registers());
        let (pc, sp) = (frozen.pc(), frozen.sp());
        drop(frozen);
        assert_eq!(MARKED.map(|number| registers[number]), MARKED.map(|number| MARK + number));
        let pointers = [subject.shared.laps.as_ptr().addr(), subject.shared.done.as_ptr().addr()];
        assert_eq!(registers[4..6], pointers);
        assert_eq!(registers.len(), if cfg!(target_arch = "x86_64") { 16 } else { 32 });
        assert!(subject.target.stack_bounds().contains(&sp));
        assert!(pc.wrapping_sub(spin_with_marked_registers as *const () as usize) < 2048);
        subject.finish();
    });
}

#[test]
fn a_word_on_the_stack_is_found_by_a_scan_and_in_a_copy_and_no_read_leaves_the_stack() {
    const ROOT: usize = 0x1234_5678_9abc_def0;
    alone(|| {
        let subject = Subject::start(|shared| {
            let root = black_box([ROOT; 2]);
            shared.spin();
            black_box(&root);
        });
        let (mut whole, mut start) = (Vec::with_capacity(1 << 20), [MaybeUninit::uninit(); 13]);
        // SAFETY: until the thaw we only read, and copy into room that we have.
        let frozen = unsafe { subject.target.freeze(LONG) }.unwrap();
        let (live, bounds, sp) = (frozen.live_stack(), subject.target.stack_bounds(), frozen.sp());
        let live = live.unwrap_or_default();
        let found = live.clone().step_by(WORD).find(|&at| frozen.read_stack(at) == Some(ROOT));
        let (whole, start) =
            (frozen.copy_stack(whole.spare_capacity_mut()), frozen.copy_stack(&mut start));
        let outside = [0, live.start - 1, live.end - WORD + 1, live.end, usize::MAX];
        let outside = outside.map(|at| frozen.read_stack(at));
        let last = frozen.read_stack(live.end - WORD);
        drop(frozen);

        assert!(bounds.start < live.start && (sp - 128..=sp).contains(&live.start));
        assert_eq!((live.end, whole.len()), (bounds.end, live.len()));
        assert_eq!(whole[found.unwrap() - live.start..][..WORD], ROOT.to_ne_bytes());
        assert_eq!(*start, whole[..13]);
        assert_eq!((outside, last.is_some()), ([None; 5], true));
        subject.finish();
    });
}

#[test]
fn a_thread_on_a_fibers_stack_has_registers_and_nothing_to_copy() {
    fn spin_on_a_fiber(shared: &Shared) {
        // Never freed, since a sanitizer's own handler may take it for the thread's.
        static mut STACK: [u128; 1 << 14] = [0; 1 << 14];
        let top = (&raw mut STACK).wrapping_add(1);
        // SAFETY: the code writes only `laps`, reads only `done`, and restores the stack pointer.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "xchg rsp, {top}",
                "2:", "mov byte ptr [{laps}], 1", "cmp byte ptr [{done}], 0", "je 2b",
                "mov rsp, {top}",
                top = inout(reg) top => _,
                laps = in(reg) shared.laps.as_ptr(), done = in(reg) shared.done.as_ptr(),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "mov {old}, sp", "mov sp, {top}",
                "2:", "str {top}, [{laps}]", "ldrb {flag:w}, [{done}]", "cbz {flag:w}, 2b",
                "mov sp, {old}",
                top = in(reg) top, old = out(reg) _, flag = out(reg) _,
                laps = in(reg) shared.laps.as_ptr(), done = in(reg) shared.done.as_ptr(),
            );
        }
    }

    alone(|| {
        let subject = Subject::start(spin_on_a_fiber);
        // SAFETY: until the thaw we only read.
        let frozen = unsafe { subject.target.freeze(LONG) }.unwrap();
        let (sp, copied) = (frozen.sp(), frozen.copy_stack(&mut [MaybeUninit::uninit(); 64]).len());
        let seen = (frozen.live_stack(), frozen.read_stack(sp), copied);
        drop(frozen);
        assert!(!subject.target.stack_bounds().contains(&sp));
        assert_eq!(seen, (None, None, 0));
        subject.finish();
    });
}

#[test]
fn a_stack_can_be_copied_while_it_grows() {
    fn descend(shared: &Shared, depth: u32) {
        let frame = black_box([0_u8; 3000]);
        shared.laps.fetch_add(1, SeqCst);
        std::thread::yield_now();
        if depth > 0 {
            descend(shared, depth - 1)
        } else {
            shared.spin()
        }
        black_box(&frame);
    }

    alone(|| {
        let subject = Subject::start(|shared| descend(shared, 100));
        let mut buffer = Vec::with_capacity(2 << 20);
        // SAFETY: until the thaw we only copy, into room that we have.
        until(|| unsafe {
            let frozen = subject.target.freeze(LONG).unwrap();
            frozen.copy_stack(buffer.spare_capacity_mut()).len() > 300_000
        });
        subject.finish();
    });
}

#[test]
fn the_thread_id_is_the_one_that_the_os_gives() {
    let mut id = 0;
    // SAFETY: none of these has preconditions.
    unsafe {
        #[cfg(target_os = "linux")]
        (id += libc::syscall(libc::SYS_gettid) as u64);
        #[cfg(target_os = "macos")]
        libc::pthread_threadid_np(0, &mut id);
        #[cfg(windows)]
        (id += u64::from(windows_sys::Win32::System::Threading::GetCurrentThreadId()));
    }
    assert_eq!(suspend_point::freeze::register_thread().unwrap().target().os_thread_id(), id);
}
