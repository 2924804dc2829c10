//! Standard error, with no allocation and no lock: a stopped thread may have the standard library's.

use std::fmt::{self, Write};

/// Writes one message. It is dropped if nobody is reading, and otherwise whole if it fits the buffer.
pub(crate) fn print(message: fmt::Arguments<'_>) {
    let mut buffer = Buffer { bytes: [0; 2048], len: 0 };
    _ = buffer.write_fmt(message);
    write(&buffer.bytes[..buffer.len]);
}

struct Buffer {
    bytes: [u8; 2048],
    len: usize,
}

impl Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for &byte in text.as_bytes() {
            if self.len == self.bytes.len() {
                write(&self.bytes);
                self.len = 0;
            }
            self.bytes[self.len] = byte;
            self.len += 1;
        }
        Ok(())
    }
}

#[cfg(unix)]
fn write(bytes: &[u8]) {
    let mut file = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
    // SAFETY: each pointer is valid for the length that goes with it.
    unsafe {
        // A full pipe would turn a wait that may yet end into one that cannot.
        if libc::poll(&mut file, 1, 100) != 0 {
            libc::write(file.fd, bytes.as_ptr().cast(), bytes.len());
        }
    }
}

#[cfg(windows)]
fn write(bytes: &[u8]) {
    use std::io::Write;
    use std::os::windows::io::{AsRawHandle, FromRawHandle};
    // SAFETY: the handle is only borrowed, since the file is never dropped.
    let file = unsafe { std::fs::File::from_raw_handle(std::io::stderr().as_raw_handle()) };
    _ = std::mem::ManuallyDrop::new(file).write_all(bytes);
}

#[cfg(not(any(unix, windows)))]
fn write(bytes: &[u8]) {
    _ = std::io::Write::write_all(&mut std::io::stderr(), bytes);
}
