//! The library's native methods. Their declarations, in its Java source, say what each does.

use std::io::ErrorKind;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use super::{copy_array, numbers, objects, same_chars};
use crate::bytecode::{Args, ClassId, Kind, Native, Operand, format_double};
use crate::runtime::heap::Ref;
use crate::runtime::threads::{FiberKind, Mutator};
use crate::runtime::{Fault, Frame, Interrupt, Stream, Wait, host};

/// Its copy and its encoding, each in a buffer that may double.
const BYTES_TO_PRINT_A_CHAR: usize = 2 * (2 + 3);

/// A native's arguments. Each is read from the frame when it is asked for, so a reference can be
/// asked for again after a safepoint.
#[derive(Clone, Copy)]
struct Arguments<'a> {
    frame: Frame<'a>,
    operands: &'a [Operand],
}

impl Arguments<'_> {
    fn bits(self, index: usize) -> u64 {
        self.frame.get(self.operands[index].reg)
    }

    fn nullable(self, index: usize) -> Option<Ref> {
        assert_eq!(self.operands[index].kind, Kind::Ref);
        // SAFETY: the frame's instruction reads it as a reference, so it is a live one.
        unsafe { self.frame.reference(self.operands[index].reg) }
    }
}

/// Runs `native` with the operands of `frame`'s instruction. A safepoint.
///
/// # Safety
///
/// `frame` is the thread's top one, and is before that instruction, which calls `native`.
pub unsafe fn call_native(
    mutator: &Mutator,
    frame: Frame,
    native: Native,
    args: Args,
) -> Result<u64, Interrupt> {
    let (vm, args) = (mutator.vm(), Arguments { frame, operands: frame.method.body.args(args) });
    let int = |index: usize| args.bits(index) as i32;
    let double = |index: usize| f64::from_bits(args.bits(index));
    let nullable = |index: usize| args.nullable(index);
    let object = |index: usize| nullable(index).ok_or(Fault::NullPointer);
    let string = |text: &str| mutator.new_string(text).map(Ref::bits);
    let nothing = |()| 0;
    Ok(match native {
        Native::Sqrt => double(0).sqrt().to_bits(),
        Native::Floor => double(0).floor().to_bits(),
        Native::Sin => double(0).sin().to_bits(),
        Native::Cos => double(0).cos().to_bits(),
        Native::Pow => numbers::pow(double(0), double(1)).to_bits(),
        Native::NanoTime => vm.started.elapsed().as_nanos() as u64,
        Native::CurrentTimeMillis => {
            SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis() as u64)
        }
        Native::ArrayCopy => {
            let (from, to) = ((nullable(0), int(1)), (nullable(2), int(3)));
            copy_array(&vm.classes, from, to, int(4)).map(nothing)?
        }
        Native::Collect => {
            mutator.collect();
            0
        }
        Native::Exit => {
            vm.halt(int(0));
            return Err(Interrupt::Halt);
        }
        Native::CurrentThread => mutator.fiber().object().bits(),
        Native::Print => {
            let stream = if int(0) == 1 { Stream::Out } else { Stream::Err };
            // SAFETY: it is a `char[]`.
            let length = vm.string_chars(object(1)?).map_or(0, |chars| unsafe { chars.length() });
            host::require(length as usize * BYTES_TO_PRINT_A_CHAR)?;
            let mut text = vm.string_units(object(1)?).unwrap_or_default();
            text.extend((int(2) != 0).then_some(u16::from(b'\n')));
            print(mutator, stream, text).map(nothing)?
        }
        Native::FormatDouble => string(&format_double(double(0)))?,
        // SAFETY: the library passes only the characters of strings.
        Native::SameChars => unsafe { same_chars(object(0)?, object(1)?) }.into(),
        Native::Digit => numbers::digit(int(0) as u16) as u64,
        Native::ClassName => string(&vm.classes.binary_name(vm.classes.of(object(0)?.class())))?,
        Native::IdentityHash => mutator.identity_hash(|| object(0))? as u64,
        Native::CaptureTrace => capture_trace(mutator, object(0)?)?.bits(),
        Native::FormatTrace => {
            let trace = object(0)?;
            // SAFETY: the argument is a `long[]`.
            string(&vm.format_trace(unsafe { trace.elements() }))?
        }
        Native::BeginInitialization => {
            vm.begin_initialization(ClassId(int(0) as u32), &mutator.fiber(), frame.depth)?.into()
        }
        Native::EndInitialization => {
            vm.end_initialization(ClassId(int(0) as u32), int(1) != 0);
            0
        }
        Native::BeginWait => mutator.begin_wait(object(0)?).map(nothing)?,
        Native::EndWait => {
            mutator.lock(object(0)?).map_err(|_| Interrupt::Park(Wait::Notification))?;
            0
        }
        Native::Notify => mutator.notify(object(0)?, int(1) != 0).map(nothing)?,
        Native::NextThreadNumber => vm.threads.unnamed.fetch_add(1, Relaxed).into(),
        Native::StartThread => {
            let kind = match (int(1) != 0, int(2) != 0) {
                (true, _) => FiberKind::Virtual,
                (false, true) => FiberKind::Daemon,
                (false, false) => FiberKind::Platform,
            };
            vm.start_thread(kind, object(0)?).map(nothing)?
        }
        Native::SleepUntil => match vm.started + Duration::from_nanos(args.bits(0)) {
            alarm if alarm > Instant::now() => return Err(Interrupt::Park(Wait::Time(alarm))),
            _ => 0,
        },
        Native::Yield => return Err(Interrupt::Yield),
        Native::MainFailed => {
            vm.threads.main_failed();
            0
        }
    })
}

fn capture_trace(mutator: &Mutator, exception: Ref) -> Result<Ref, Fault> {
    let classes = &mutator.vm().classes;
    let is_its_constructor = |frame: &Frame| {
        let method = &frame.method.body;
        method.name == "<init>" && classes.is_instance(exception.class(), &classes[method.class])
    };
    let trace = objects::trace(mutator.stack().frames().skip_while(is_its_constructor));
    Ok(classes.make_trace(&mut mutator.reserve(classes.trace_size(&trace))?, &trace))
}

fn print(mutator: &Mutator, stream: Stream, mut units: Vec<u16>) -> Result<(), Interrupt> {
    let vm = mutator.vm();
    if mutator.is_halting() {
        return Err(Interrupt::Halt);
    }
    // A surrogate pair may be printed one `char` at a time.
    let mut half = vm.half_printed[stream as usize].lock();
    units.splice(..0, half.take());
    *half = units.pop_if(|unit| (0xd800..0xdc00).contains(unit));
    drop(half);
    let text: String = char::decode_utf16(units).map(|c| c.unwrap_or('?')).collect();
    let console = &vm.options.console;
    match mutator.thread().blocking(|| console.write(stream, &text)) {
        // Whoever was reading has seen enough, as `head` does.
        Err(error) if stream == Stream::Out && error.kind() == ErrorKind::BrokenPipe => vm.halt(0),
        Err(error) if stream == Stream::Out => {
            let message = format!("error: cannot write standard output: {error}\n");
            let _ = console.write(Stream::Err, &message);
            vm.halt(1);
        }
        _ => return Ok(()),
    }
    Err(Interrupt::Halt)
}
