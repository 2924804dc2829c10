//! The library's native methods. Their declarations, in its Java source, say what each does.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use super::{numbers, objects};
use crate::bytecode::{ClassId, Native, format_double};
use crate::runtime::heap::{Access, ArrayCopy, Extent, Object};
use crate::runtime::threads::FiberKind;
use crate::runtime::{Arguments, Change, Fault, Frame, Interrupt, Stream, Vm, Wait, host};

/// Its copy and its encoding, each in a buffer that may double.
const BYTES_TO_PRINT_A_CHAR: usize = 2 * (2 + 3);

/// Runs `native`, and returns the bits of its result.
pub fn call_native(heap: &mut Access, native: Native, args: Arguments) -> Result<u64, Interrupt> {
    let (me, vm) = (heap.me, heap.me.vm());
    let int = |index: usize| args.bits(index) as i32;
    let double = |index: usize| f64::from_bits(args.bits(index));
    // The first argument, for natives that use it before any safepoint.
    let first = || args.object(heap.view(), 0);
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
            heap.copy_array(|view| {
                let run = |index: usize| (args.nullable(view, index), int(index + 1));
                ArrayCopy::new(run(0), run(2), int(4))
            })?;
            0
        }
        Native::Collect => {
            heap.collect("System.gc", Extent::Full);
            0
        }
        Native::Exit => {
            vm.halt(int(0));
            return Err(Interrupt::Halt);
        }
        Native::CurrentThread => me.fiber().thread(heap.view()).map_or(0, Object::bits),
        Native::Print => {
            let stream = if int(0) == 1 { Stream::Out } else { Stream::Err };
            let mut text = copy_to_print(heap, args)?;
            text.extend((int(2) != 0).then_some(u16::from(b'\n')));
            if me.is_halting() {
                return Err(Interrupt::Halt);
            }
            me.announce(Change::Printing);
            let printed = heap.blocking(|| print(vm, stream, text));
            me.announce(Change::Running);
            printed.map(nothing)?
        }
        Native::FormatDouble => heap.new_string(&format_double(double(0)))?.bits(),
        Native::SameChars => {
            heap.same_chars(|view| Ok([args.object(view, 0)?, args.object(view, 1)?]))?.into()
        }
        Native::Digit => numbers::digit(int(0) as u16) as u64,
        Native::ClassName => {
            let name = vm.classes.binary_name(first()?.class());
            heap.new_string(&name)?.bits()
        }
        Native::IdentityHash => heap.identity_hash(|view| args.object(view, 0))? as u64,
        Native::CaptureTrace => {
            let exception = first()?;
            let is_its_constructor = |frame: &Frame| {
                frame.method.body.name == "<init>" && exception.is_instance(frame.method.body.class)
            };
            let trace = objects::trace(me.stack().frames().skip_while(is_its_constructor));
            heap.reserve(objects::trace_size(&trace))?.trace(&trace).bits()
        }
        Native::FormatTrace => {
            let text = vm.format_trace(first()?.words().unwrap_or_default());
            heap.new_string(&text)?.bits()
        }
        Native::BeginInitialization => {
            vm.begin_initialization(ClassId(int(0) as u32), &me.fiber(), args.depth())?.into()
        }
        Native::EndInitialization => {
            vm.end_initialization(ClassId(int(0) as u32), int(1) != 0);
            0
        }
        Native::BeginWait => me.begin_wait(first()?).map(nothing)?,
        Native::EndWait => {
            me.lock(first()?).map_err(|_| Interrupt::Park(Wait::Notification))?;
            0
        }
        Native::Notify => me.notify(first()?, int(1) != 0).map(nothing)?,
        Native::NextThreadNumber => vm.threads.unnamed.fetch_add(1, Relaxed).into(),
        Native::StartThread => {
            let kind = match (int(1) != 0, int(2) != 0) {
                (true, _) => FiberKind::Virtual,
                (false, true) => FiberKind::Daemon,
                (false, false) => FiberKind::Platform,
            };
            vm.start_thread(kind, first()?).map(nothing)?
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

/// The units of `Vm.print`'s string, with room for a newline.
fn copy_to_print(heap: &mut Access, args: Arguments) -> Result<Vec<u16>, Fault> {
    let length = args.object(heap.view(), 1)?.string_chars().map_or(0, <[_]>::len);
    host::require(length * BYTES_TO_PRINT_A_CHAR)?;
    let mut units = Vec::with_capacity(length + 1);
    let Ok(()) = heap.in_pieces(length, 2, |view, piece| {
        let chars = args.nullable(view, 1).and_then(|string| string.string_chars()?.get(piece));
        units.extend(chars.unwrap_or_default().iter().map(|unit| unit.load(Relaxed)));
        Ok::<(), Infallible>(())
    });
    Ok(units)
}

fn print(vm: &Vm, stream: Stream, mut units: Vec<u16>) -> Result<(), Interrupt> {
    // A surrogate pair may be printed one `char` at a time.
    let mut half = vm.half_printed[stream as usize].lock();
    units.splice(..0, half.take());
    *half = units.pop_if(|unit| (0xd800..0xdc00).contains(unit));
    drop(half);
    let text: String = char::decode_utf16(units).map(|c| c.unwrap_or('?')).collect();
    let console = &vm.options.console;
    match console.write(stream, &text) {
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
