//! Files, as the client names them.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The file that a path or a `file:` URI names, from `folder` if it is relative.
pub fn locate(folder: &Path, name: &str) -> PathBuf {
    let Some(uri) = name.strip_prefix("file:").filter(|rest| rest.starts_with('/')) else {
        return folder.join(name);
    };
    let local = uri.strip_prefix("//localhost").or(uri.strip_prefix("//")).unwrap_or(uri);
    OsString::from_vec(percent_decode_str(local).collect()).into()
}

/// The absolute path of a file, or its URI.
pub fn name(path: &Path, as_uri: bool) -> String {
    let absolute = path::absolute(path).unwrap_or_else(|_| path.into());
    match as_uri {
        true => format!("file://{}", percent_encode(absolute.as_os_str().as_bytes(), ESCAPED)),
        false => absolute.to_string_lossy().into(),
    }
}
