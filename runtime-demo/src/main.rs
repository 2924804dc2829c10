//! A runtime for a subset of Java, built from `suspend-point`, `backpatch-lock`, `epoch-queue` and
//! `framepop`.

fn main() -> std::process::ExitCode {
    runtime_demo::cli::main()
}
