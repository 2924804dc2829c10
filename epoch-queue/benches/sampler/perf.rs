//! Has `perf` sample this process's processor time.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};

/// In nanoseconds. `perf` drops the end of each thread's last period, so a long one slights short threads.
const PERIOD: &str = "250000";

pub struct Perf {
    recorder: Child,
    file: PathBuf,
}

impl Perf {
    /// Returns once `perf` is recording, or with nothing if it is missing or refused.
    pub fn watch_this_process() -> Option<Self> {
        let id = process::id().to_string();
        let file = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("perf-{id}.data"));
        let mut command = Command::new("perf");
        command.args(["record", "--quiet", "--no-buildid", "--no-bpf-event", "--event=task-clock"]);
        command.args(["--count", PERIOD, "--pid", &id, "--output"]).arg(&file);
        // It starts this command once it is ready, and records until that ends.
        command.args(["--", "sh", "-c", "echo; exec cat"]);
        let recorder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let mut perf = Self { recorder, file };
        perf.recorder.stdout.as_mut()?.read_exact(&mut [0]).ok().map(|()| perf)
    }

    pub fn samples_by_thread_name(mut self) -> Option<HashMap<String, u64>> {
        // This closes its input first.
        self.recorder.wait().ok()?;
        let mut script = Command::new("perf");
        let output = script.args(["script", "--fields=comm", "--input"]).arg(&self.file).output();
        let output = output.ok().filter(|it| it.status.success())?;
        let mut samples = HashMap::new();
        for name in String::from_utf8_lossy(&output.stdout).split_whitespace() {
            *samples.entry(name.to_owned()).or_default() += 1;
        }
        Some(samples)
    }
}

impl Drop for Perf {
    fn drop(&mut self) {
        let _ = self.recorder.wait().and_then(|_| std::fs::remove_file(&self.file));
    }
}
