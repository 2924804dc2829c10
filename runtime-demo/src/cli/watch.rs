//! `--pauses` and `--trace`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::Failure;
use crate::runtime::{self, Vm};
use crate::tools::messages;
use crate::tools::pauses::{MOST_SPANS, TraceFile, Watcher};

#[derive(Args)]
pub struct WatchArguments {
    /// Explain each pause on standard error: its cause, its length, and who was late and where
    #[arg(long)]
    pauses: bool,
    /// Afterwards, write a timeline of every thread: a .json file for Perfetto, or a .svg picture
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

pub struct Watch {
    watcher: Arc<Watcher>,
    trace: Option<(PathBuf, TraceFile)>,
}

impl WatchArguments {
    /// Checks the trace's path, and adds to `options`. `None` if there is nothing to watch for.
    pub fn prepare(self, options: &mut runtime::Options) -> Result<Option<Watch>, Failure> {
        if !self.pauses && self.trace.is_none() {
            return Ok(None);
        }
        let trace = self.trace.map(|path| {
            let file = TraceFile::new(&path);
            file.map_err(Failure::cannot(&format!("write {}", path.display()))).map(|it| (path, it))
        });
        let trace = trace.transpose()?;
        let watcher = Watcher::new(options).map_err(Failure::cannot("watch the pauses"))?;
        if self.pauses {
            watcher.on_pause(|pause| messages::offer(format!("{pause}\n")));
        }
        Ok(Some(Watch { watcher, trace }))
    }
}

impl Watch {
    /// The program has yet to start.
    pub fn begin(&self, vm: &Arc<Vm>) {
        self.watcher.watch(vm);
        if self.trace.is_some() {
            self.watcher.keep_timeline(vm, MOST_SPANS);
        }
    }

    /// Stops watching, and writes the trace.
    pub fn end(self, vm: &Arc<Vm>) -> Result<(), Failure> {
        let trace = self.watcher.finish(vm);
        let Some((trace, (path, file))) = trace.zip(self.trace) else { return Ok(()) };
        file.save(&trace).map_err(Failure::cannot(&format!("write {}", path.display())))?;
        let (path, kept, dropped) = (path.display(), trace.span_count(), trace.dropped);
        messages::tell(format_args!(
            "Wrote {path}: {kept} spans, and {dropped} earlier ones dropped\n"
        ));
        Ok(())
    }
}
