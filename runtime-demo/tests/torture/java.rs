//! Compares generated programs with `java`, many in one JVM.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};

use crate::subject::Subject;

/// Programs in one JVM.
const BATCH: usize = 12;

/// `java` gets one part in this many of the time. Programs that come meanwhile go unchecked by it.
const SHARE: u32 = 6;

pub struct Java {
    waiting: Vec<(u64, Subject)>,
    compared: u64,
    found: Instant,
    spent: Duration,
}

impl Java {
    /// The `java` on the path, if it has a compiler.
    pub fn find() -> Option<Self> {
        let modules = Command::new("java").arg("--list-modules").output().ok()?.stdout;
        String::from_utf8_lossy(&modules).contains("jdk.compiler").then(|| Self {
            waiting: Vec::new(),
            compared: 0,
            found: Instant::now(),
            spent: Duration::ZERO,
        })
    }

    pub fn offer(&mut self, seed: u64, subject: &Subject) -> Result<(), String> {
        if self.spent * SHARE <= self.found.elapsed() {
            self.waiting.push((seed, subject.clone()));
        }
        if self.waiting.len() == BATCH { self.compare() } else { Ok(()) }
    }

    /// Compares those that are waiting, and returns how many have been compared in all.
    pub fn finish(mut self) -> Result<u64, String> {
        if !self.waiting.is_empty() {
            self.compare()?;
        }
        Ok(self.compared)
    }

    fn compare(&mut self) -> Result<(), String> {
        let start = Instant::now();
        let outputs = self.run().map_err(|error| format!("cannot run java: {error}"))?;
        for ((seed, subject), printed) in self.waiting.drain(..).zip(outputs) {
            subject.compare("java", &printed).map_err(|error| format!("seed {seed}: {error}"))?;
            self.compared += 1;
        }
        self.spent += start.elapsed();
        Ok(())
    }

    fn run(&self) -> io::Result<Vec<String>> {
        let folder = tempfile::tempdir()?;
        let (folder, mut packages) = (folder.path(), Vec::new());
        fs::write(folder.join("Batch.java"), include_str!("java/Batch.java"))?;
        for (seed, subject) in &self.waiting {
            let package = format!("seed{seed}");
            fs::create_dir(folder.join(&package))?;
            fs::write(folder.join(&package).join(&subject.name), &subject.text)?;
            packages.push(package);
        }
        let mut java = Command::new("java");
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "Batch.java", "."]);
        let output = java.args(&packages).current_dir(folder).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        packages.iter().map(|it| fs::read_to_string(folder.join(it).join("out"))).collect()
    }
}
