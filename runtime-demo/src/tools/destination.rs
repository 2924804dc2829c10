//! Files that a tool writes after a run: checked before it, and replaced in one step.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// A path that could be written when it was checked.
pub struct Destination(PathBuf);

impl Destination {
    /// Checks `path`, and leaves what is there as it is.
    pub fn new(path: &Path) -> io::Result<Self> {
        // A link's target is replaced, and not the link.
        let this = Self(match path.canonicalize() {
            Ok(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
            Ok(old) => File::options().append(true).open(&old).map(|_| old)?,
            Err(error) if error.kind() == ErrorKind::NotFound => std::path::absolute(path)?,
            Err(error) => return Err(error),
        });
        // An option whose value was forgotten takes the program's first file for it.
        if this.0.extension().is_some_and(|extension| extension == "java") {
            return Err(io::Error::other("that is the name of a source file"));
        }
        this.draft()?;
        Ok(this)
    }

    /// Replaces the file, once all that `write` has written is on disk.
    pub fn replace(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let draft = self.draft()?;
        let mut writer = BufWriter::with_capacity(64 << 10, draft.as_file());
        write(&mut writer)?;
        let file = writer.into_inner()?;
        if let Ok(old) = fs::metadata(&self.0) {
            file.set_permissions(old.permissions())?;
        }
        file.sync_all()?;
        draft.persist(&self.0)?;
        Ok(())
    }

    /// A file beside the path, with the permissions of any new file.
    fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.0.parent().expect("it is absolute, and names a file");
        tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
    }
}
