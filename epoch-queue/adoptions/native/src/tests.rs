//! The stack of a thread that is left asleep, beside a freeze of the same wait.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use epoch_queue::Queue;
use epoch_queue::sampler::{Sampler, Still, Subject};
use suspend_point::freeze;

use crate::sampling::walk;
use crate::unwind::Unwinder;
use crate::{Header, STACK_BYTES, register_thread};

const LONG: Duration = Duration::from_secs(100);

type Walk = (Vec<usize>, bool);

/// The walks of a thread that stays in `wait`: asleep, and then frozen.
fn walks(wait: fn()) -> [Walk; 2] {
    let (send, targets) = mpsc::channel();
    thread::spawn(move || {
        register_thread().unwrap();
        let registration = freeze::register_thread().unwrap();
        send.send(registration.target()).unwrap();
        wait();
    });
    let (target, queue) = (targets.recv().unwrap(), Queue::<Header>::new(16));
    let mut sampler = Sampler::new(queue.producer().unwrap(), 2).bytes(STACK_BYTES);
    let (mut producer, mut unwinder) = (queue.producer().unwrap(), Unwinder::new());
    let (mut subjects, start) = ([Subject::new((), target.clone())], Instant::now());
    loop {
        assert!(start.elapsed() < LONG, "the thread never settled in its wait");
        producer.reserve_with_bytes(2, STACK_BYTES).unwrap();
        // SAFETY: beside a frozen thread, this only copies and pushes.
        unsafe {
            sampler.round(&mut subjects, |(), still, batch| match still {
                Still::Asleep(_) => walk(0, LONG, still, batch),
                _ => batch.abandon(),
            });
            let frozen = target.freeze(LONG).unwrap();
            let _ = producer.batch(|batch| walk(1, LONG, Still::Frozen(&frozen), batch));
        }
        let mut seen = [None, None];
        queue.consumer().unwrap().flush(|record| {
            let Header { thread: way, registers, start, .. } = record[0];
            seen[way] = Some((registers.sp, unwinder.unwind(registers, start, record.bytes())));
        });
        match seen {
            [Some(asleep), Some(frozen)] if asleep.0 == frozen.0 => return [asleep.1, frozen.1],
            _ => thread::yield_now(),
        }
    }
}

#[test]
fn a_sleeper_has_the_frames_that_a_freeze_finds_in_each_kind_of_wait() {
    let waits: [(&str, fn()); 6] = [
        ("sleep", || thread::sleep(LONG)),
        ("read", || _ = UnixStream::pair().map(|(mut it, _silent)| it.read_exact(&mut [0]))),
        ("condition", || {
            drop(Condvar::new().wait_while(Mutex::new(()).lock().unwrap(), |()| true))
        }),
        ("channel", || _ = mpsc::channel::<()>().1.recv_timeout(LONG)),
        ("park", || {
            loop {
                thread::park()
            }
        }),
        ("epoll", || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
            runtime.unwrap().block_on(std::future::pending())
        }),
    ];
    for (name, wait) in waits {
        let [asleep, frozen] = walks(wait);
        assert!(asleep.1 && frozen.1, "{name}: {asleep:x?}, {frozen:x?}");
        // A freeze puts the thread back before its system call.
        assert_eq!(asleep.0[1..], frozen.0[1..], "{name}");
    }
}

#[test]
fn a_sleeper_whose_frame_pointer_cannot_be_found_is_marked() {
    /// Only the frame pointer says where this frame ends, and no prologue tells what it is.
    #[unsafe(naked)]
    extern "C" fn pause_in_a_grown_frame() {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "push rbp",
            "mov rbp, rsp",
            ".cfi_def_cfa rbp, 16",
            ".cfi_offset rbp, -16",
            "xor eax, eax",
            "push rax",
            "push rax",
            "2: mov eax, {pause}",
            "syscall",
            "jmp 2b",
            ".cfi_endproc",
            pause = const libc::SYS_pause,
        )
    }
    let [asleep, frozen] = walks(|| pause_in_a_grown_frame());
    assert_eq!((asleep.1, frozen.1), (false, true));
}
