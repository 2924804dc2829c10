//! A runtime for a subset of Java, built from `suspend-point`, `backpatch-lock`, `epoch-queue` and
//! `framepop`.

use runtime_demo::tools::profiler::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator::Counting;

fn main() -> std::process::ExitCode {
    runtime_demo::cli::main()
}
